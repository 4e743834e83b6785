"""`ec2secrets exec`. It replaces its process, so each test starts a new one."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import ec2secrets
from ec2secrets import paths
from ec2secrets.node import last_boot
from tests.sandbox import REPOSITORY
from tests.sandbox.samples import VALUE
from tests.support.commands import assert_fails, run_scripts
from tests.support.user_data import script

pytestmark = pytest.mark.usefixtures("answers_before_deadlines")

AWKWARD = ' a "b" \'c\' $d `e` \\" \\\\ \\n é = #f '
PROGRAM = """#!{python} -I
import pathlib, sys
sys.path.insert(0, {source!r})
from ec2secrets import paths
vars(paths).update({{name: pathlib.Path(path) for name, path in {moved!r}.items()}})
from ec2secrets.cli.main import main
sys.exit(main())
"""
CALLERS = {"PATH": "/usr/bin:/bin"}


@pytest.fixture
def program(tmp_path):
    """The ec2secrets command, for the node that runs in this process."""
    moved = {name: str(path) for name, path in vars(paths).items() if isinstance(path, Path)}
    source = str(REPOSITORY / "datasource")
    path = tmp_path / "program"
    path.write_text(PROGRAM.format(python=sys.executable, source=source, moved=moved))
    path.chmod(0o755)
    return str(path)


@pytest.fixture
def run(program):
    def run(*words, env=CALLERS, **options):
        done = subprocess.run([program, "exec", *words], env=env, capture_output=True, **options)
        return done.returncode, done.stdout, done.stderr.decode()

    return run


@pytest.fixture
def booted(node, aws):
    aws.put_text("ssm", "/a", VALUE)
    node.boot(script("a parameter=/a"))


def variables(result):
    status, output, errors = result
    assert (status, errors) == (0, "")
    return dict(entry.split("=", 1) for entry in os.fsdecode(output).split("\0")[:-1])


def test_the_command_gets_the_values_and_the_callers_variables_and_no_other(node, aws, run):
    members = {"LINES": f'{AWKWARD}\nB="x"\r\n', "EMPTY": "", "SHARED": "env", "ONE": "env"}
    aws.put_text("secretsmanager", "env", json.dumps(members))
    aws.put_text("secretsmanager", "docker", json.dumps({"a-b": AWKWARD, "SHARED": '"docker"'}))
    aws.put("secretsmanager", "bytes", b"\xff\n")
    node.boot(
        script(
            "e secret=env format=env",
            "d secret=docker format=docker",
            "b secret=bytes",
            "gone secret=gone optional=true",
            "gone.env secret=gone optional=true format=env",
        )
    )
    aws.calls.clear()
    words = "--env ONE=b --env KEPT=gone --env-from e --env-from d --env-from gone.env -- env -0"
    callers = {**CALLERS, "KEPT": "default", "EMPTY": "replaced", "LC_CTYPE": "C"}
    expected = {**callers, **members, "a_b": AWKWARD, "SHARED": '"docker"', "ONE": "\udcff\n"}
    assert variables(run(*words.split(), env=callers)) == expected
    assert aws.calls == []


@pytest.mark.usefixtures("booted")
def test_the_command_is_the_same_process_and_inherits_nothing_of_pythons(program, tmp_path):
    probe = "echo $$; pwd; env|sort; ls /proc/$$/fd; exec grep -E 'Sig[IB]|Umask' /proc/$$/status"
    outputs = []
    for start in (["env", f"A={VALUE}"], [program, "exec", "--env", "A=a", "--"]):
        options = {"env": CALLERS, "cwd": tmp_path, "umask": 0o027, "stdout": subprocess.PIPE}
        with subprocess.Popen([*start, "sh", "-c", probe], text=True, **options) as process:
            assert int(process.stdout.readline()) == process.pid
            outputs.append(process.stdout.read())
    assert outputs[0] == outputs[1]


@pytest.mark.usefixtures("booted")
def test_the_commands_words_and_status_are_its_own(run):
    words = ["--", "--user", "--env=1", "-h", "--", ""]
    shown = b"".join(f"<{word}>".encode() for word in words)
    assert run("--env", "A=a", "--", "printf", "<%s>", *words) == (0, shown, "")
    assert run("--env", "A=a", "echo", "--user", "x") == (0, b"--user x\n", "")
    assert run("--env", "A=a", "--", "sh", "-c", "exit 7")[0] == 7
    assert run("--env", "A=a", "--", "sh", "-c", "kill -PIPE $$")[0] == -signal.SIGPIPE


@pytest.mark.usefixtures("booted")
@pytest.mark.parametrize("command", ["absent", "/absent", "/etc/passwd", "/etc", "/etc/passwd/a"])
def test_a_command_that_cannot_run_has_the_status_that_env_gives(run, command):
    status, _, errors = run("--env", "A=a", "--", command)
    assert status == subprocess.run(["env", command], env=CALLERS, capture_output=True).returncode
    assert errors.startswith(f"ec2secrets: cannot run {command}: ")
    assert errors.endswith("[cannot-run]\n")


def test_a_value_that_an_environment_cannot_hold(booted, run):
    own_file = paths.SECRETS / "a"
    own_file.write_bytes(f"{VALUE}\0".encode())
    assert_fails(run("--env", "A=a", "--", "true"), "bad-value", "reference a has a NUL")

    own_file.write_text(VALUE.ljust(128 * 1024 - len("A=\0"), "x"))
    assert run("--env", "A=a", "--", "true") == (0, b"", "")
    assert_fails(run("--env", "AB=a", "--", "true"), "too-large", "reference a is over the limit")
    own_file.write_text(VALUE.ljust(100_000, "x"))
    many = [f"--env=A{number}=a" for number in range(70)]  # Linux never allows more than 6 MiB
    assert_fails(run(*many, "--", "true"), "too-large", "together")


@pytest.mark.usefixtures("booted")
@pytest.mark.parametrize(
    ("options", "code", "words"),
    [
        (f"--env {VALUE}", "bad-argument", "--env must be VARIABLE=NAME"),
        ("--env 1A=a", "bad-argument", "--env must be"),
        ("--env A-B=a", "bad-argument", "--env must be"),
        ("--env A=../boot.json", "bad-argument", "--env must be"),
        ("--env-from ../boot.json", "bad-argument", "--env-from must be"),
        ("--env A=a --env A=b", "bad-argument", "twice for one variable"),
        ("--env A=a --user app:app", "bad-argument", "--user must be"),
        ("--env A=a --user no-such-user", "bad-argument", "there is no user"),
        ("--env-from a", "bad-argument", "with format=env"),
        ("--env A=b", "no-reference", "there is no reference b"),
    ],
)
def test_a_wrong_option(run, options, code, words):
    result = run(*options.split(), "--", "echo", "ran")
    assert_fails(result, code, words)
    assert result[1] == b""


def test_the_command_never_runs_without_a_value(node, aws, run):
    assert_fails(run("--env", "A=a", "--", "true"), "not-run")
    aws.put_text("ssm", "/a", json.dumps({"A": VALUE}))
    user_data = script(
        "a parameter=/a optional=true", "e parameter=/a format=env", "f parameter=/a boot=first"
    )
    node.boot(user_data)
    run_scripts(node)
    node.boot(user_data)
    assert_fails(run("--env", "A=f", "--", "true"), "missing", "only the first boot")
    (paths.SECRETS / "a").unlink()
    assert_fails(run("--env", "A=a", "--", "true"), "missing", "ec2secrets refresh")
    (paths.SECRETS / "e").write_text(f"A={VALUE}\n")
    assert_fails(run("--env-from", "e", "--", "true"), "bad-value", "has been edited")


@pytest.mark.usefixtures("booted", "systemctl")
def test_a_check_gets_the_new_value_and_others_never_get_a_rejected_one(aws, cli, run, program):
    check = f"""{program} exec --env A=a -- sh -c 'echo "$A" >{program}.seen; [ "$A" != bad ]'"""
    assert cli("place", "a", "out", "--check", check)[0] == 0
    aws.put_text("ssm", "/a", "bad")
    assert_fails(cli("refresh"), "check-failed", "status 1")
    assert Path(f"{program}.seen").read_text() == "bad\n"
    assert run("--env", "A=a", "--", "printenv", "A")[1] == f"{VALUE}\n".encode()


@pytest.mark.usefixtures("booted", "systemctl")
def test_a_check_gets_the_new_value_during_a_boot_too(node, aws, cli, program):
    assert cli("place", "a", "out", "--check", f"{program} exec --env A=a -- true")[0] == 0
    aws.put_text("ssm", "/a", "new")
    run_scripts(node)
    node.boot(script("a parameter=/a"))
    assert Path("out").read_text() == "new"


@pytest.mark.usefixtures("booted", "systemctl")
def test_a_check_needs_no_optional_value_that_is_newly_absent(aws, cli, program, tmp_path):
    check = f"{program} exec --env A=a --env B=b -- sh -c 'echo ${{B-unset}} >{program}.seen'"
    file = {"path": str(tmp_path / "out"), "from": "a", "check": check}
    declared = {"secrets": {"b": {"parameter": "/b", "optional": True}}, "files": [file]}
    text = f"ec2secrets: {json.dumps(declared)}\n"
    assert cli("apply", "a.yaml", **{"a.yaml": text.encode()})[0] == 0
    assert Path(f"{program}.seen").read_text() == "unset\n"


@pytest.mark.usefixtures("booted", "systemctl")
def test_a_check_gets_a_reference_that_is_being_added(node, aws, cli, program):
    assert cli("place", "a", "out", "--check", f"{program} exec --env A=a -- true")[0] == 0
    run_scripts(node)
    node.boot(script())
    aws.put_text("ssm", "/b", "new")
    assert cli("add", "a", "parameter=/b")[0] == 0
    assert Path("out").read_text() == "new"


@pytest.mark.usefixtures("booted", "systemctl")
def test_an_on_change_command_gets_the_new_value(aws, cli, program):
    command = f"{program} exec --env A=a -- printenv A >{program}.seen"
    assert cli("place", "a", "out", "--on-change", command)[0] == 0
    aws.put_text("ssm", "/a", "new")
    assert cli("refresh")[0] == 0
    assert Path(f"{program}.seen").read_text() == "new\n"


@pytest.mark.usefixtures("booted")
def test_it_waits_for_a_change_that_is_under_way(program):
    command = [program, "exec", "--env", "A=a", "--", "printenv", "A"]
    with last_boot.lock(paths.SECRETS_LOCK):
        (paths.SECRETS / "a").write_text("on trial")
        process = subprocess.Popen(command, stdout=subprocess.PIPE)
        waiting = f"-> FLOCK ADVISORY READ {process.pid} "
        while waiting not in " ".join(Path("/proc/locks").read_text().split()):
            assert process.poll() is None
        (paths.SECRETS / "a").write_text("kept")
    assert process.communicate()[0] == b"kept\n"


@pytest.mark.usefixtures("booted")
@pytest.mark.parametrize("words", ["exec --env A=a -- true", "status", "place a copy"])
def test_the_commands_that_scripts_repeat_load_no_slow_module(program, tmp_path, words):
    command = [sys.executable, "-X", "importtime", program, *words.split()]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    loaded = {line.split()[-1] for line in done.stderr.splitlines()}
    slow = {"dataclasses", "email", "logging", "shutil", "subprocess", "ssl", "traceback"}
    assert ("json" in loaded, loaded & slow) == (True, set())


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("ec2secrets exec --env A=a --env B=b -- app", "b"),
        ("ec2secrets exec --env-from=b.env -- app", "b.env"),
        ("ec2secrets exec --env 'A=a' --user \"$user\" -- docker run --env B=b", None),
    ],
)
def test_inspect_warns_of_a_name_that_no_reference_declares(command, name):
    warnings = ec2secrets.inspect(script("a parameter=/a") + command.encode()).warnings
    expected = [f"{name}, which no reference declares"] if name else []
    assert [each.partition("uses the file ")[2] for each in warnings] == expected
