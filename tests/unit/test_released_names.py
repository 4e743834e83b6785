"""A program written against the release keeps working. tests/boot has the datasource's names."""

import json
import os
import re
import subprocess
import sys

import pytest
import yaml

from ec2secrets import settings
from tests.sandbox import REPOSITORY, released, samples

NEEDS_CLOUD_INIT = ("DataSourceEc2", "DataSourceEc2Secrets")
COMMANDS = ("doctor", "status", "publish", "inspect", "delete")
ROLE_DEFAULTS = "image-builder/roles/ec2secrets/defaults/main.yml"


def python(tree, *arguments, **options):
    environment = {**os.environ, "PYTHONPATH": str(tree / "datasource")}
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, env=environment, capture_output=True, text=True, **options)


def command(tree, *arguments, **options):
    return python(tree, "-m", "ec2secrets", *arguments, **options)


def test_modules_and_their_names():
    paths = [path.relative_to(released.package()) for path in released.package().rglob("*.py")]
    names = {".".join(path.with_suffix("").parts) for path in paths}
    modules = sorted(names - {*NEEDS_CLOUD_INIT, "__main__"})
    then, now = (
        json.loads(python(tree, released.SURFACE, released.package(), *modules, check=True).stdout)
        for tree in (released.tree(), REPOSITORY)
    )
    assert len(then) > 200
    assert released.broken(then, now) == []


@pytest.mark.parametrize(
    "now",
    [
        pytest.param({}, id="removed"),
        pytest.param({"f": {"parameters": [{"name": "b", "optional": False}]}}, id="renamed"),
        pytest.param(
            {"f": {"parameters": [{"name": name, "optional": False} for name in "ab"]}},
            id="another argument is required",
        ),
    ],
)
def test_a_break_is_noticed(now):
    then = {"f": {"parameters": [{"name": "a", "optional": False}]}}
    assert released.broken(then, now) == ["f"]


def test_a_program_that_uses_the_released_modules(aws, node, tmp_path):
    program = REPOSITORY / "tests/unit/released_program.py"
    printed = []
    for number, tree in enumerate([released.tree(), REPOSITORY]):
        (folder := tmp_path / str(number)).mkdir()
        done = python(tree, program, aws.url, node.imds.url, cwd=folder)
        assert done.stderr == ""
        printed.append(done.stdout)
    assert "delivered" in printed[0]
    # The release's policy had ? for a chunk's number, which let other names in.
    assert printed[1] == printed[0].replace("released-?-", "released-0-")


@pytest.mark.parametrize("name", COMMANDS)
def test_flags(name):
    def flags(tree):
        usage = command(tree, name, "--help", check=True).stdout.split("\n\n")[0]
        return set(re.findall(r"\[(-[^\]]*)\]", " ".join(usage.split())))

    assert flags(released.tree()) <= flags(REPOSITORY)


@pytest.mark.parametrize(
    ("arguments", "status"),
    [
        ("--version", 0),
        ("", 2),
        ("publish", 2),
        ("publish script", 0),
        ("publish absent", 1),
        ("inspect script", 0),
        ("inspect --policy stub", 0),
        ("inspect --policy script", 1),
        ("delete stub", 0),
        ("delete script", 1),
    ],
)
def test_exit_status(aws, tmp_path, monkeypatch, arguments, status):
    monkeypatch.setenv("AWS_ENDPOINT_URL", aws.url)
    (tmp_path / "script").write_bytes(samples.script("x"))
    (tmp_path / "stub").write_bytes(samples.capa(aws))
    assert command(REPOSITORY, *arguments.split(), cwd=tmp_path).returncode == status


def test_keys_of_status(cli):
    then = json.loads(command(released.tree(), "status", "--json").stdout)
    now = json.loads(cli("status", "--json")[1])
    assert {key: now.get(key, "missing") for key in then} == then


def test_settings():
    code = "import json, ec2secrets.settings as s; print(json.dumps(s.Settings()._asdict()))"
    then = json.loads(python(released.tree(), "-c", code).stdout)
    now = settings.parse({"datasource": {"Ec2Secrets": then}})
    assert now == settings.Settings()


def test_role_variables():
    then, now = (
        yaml.safe_load((tree / ROLE_DEFAULTS).read_text()) for tree in (released.tree(), REPOSITORY)
    )
    assert then.items() <= now.items()


def module_interface(tree):
    """Each variable and output of the Terraform module, with its type and default."""
    text = "".join(path.read_text() for path in tree.glob("terraform/*.tf"))
    blocks = re.findall(r'^(variable|output) "(\w+)" \{(.*?)^\}', text, re.MULTILINE | re.DOTALL)
    return {
        (kind, name): dict(re.findall(r"^  (type|default) += (.*)", body, re.MULTILINE))
        for kind, name, body in blocks
    }


def test_module_variables_and_outputs():
    then, now = module_interface(released.tree()), module_interface(REPOSITORY)
    assert len(then) == 11
    assert [name for name in then if not then[name].items() <= now[name].items()] == []


def test_no_new_module_variable_is_required():
    then, now = module_interface(released.tree()), module_interface(REPOSITORY)
    added = [name for name in now if name[0] == "variable" and name not in then]
    assert [name for name in added if "default" not in now[name]] == []


def test_the_released_tests_of_the_parser_pass(tmp_path):
    """They are the largest program that was written against it. One names the next stub version."""
    tests = [
        released.tree() / f"tests/unit/test_{name}.py" for name in ("mime", "stub", "handover")
    ]
    options = ["-q", "-c", os.devnull, "--noconftest", "-p", "no:cacheprovider"]
    (tmp_path / "tests").symlink_to(released.tree() / "tests")
    done = python(
        REPOSITORY, "-m", "pytest", *options, "-k", "not unknown_version", *tests, cwd=tmp_path
    )
    assert done.returncode == 0, done.stdout
