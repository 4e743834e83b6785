"""Before a launch, a declaration is checked by the node's own code, and passed on as written."""

import gzip
import json
import re
import time

import pytest

import ec2secrets
from ec2secrets import paths
from ec2secrets.references.syntax import NEEDS_DECLARATIONS
from tests.sandbox import REPOSITORY, released
from tests.sandbox.samples import multipart
from tests.support.commands import assert_fails
from tests.support.declarations import CONFIG, JINJA, SMALL, WHOLE
from tests.support.pages import blocks

each_command = pytest.mark.parametrize("command", ["inspect", "publish", "loader"])
PASSWORD = "users: [{name: app, hashed_passwd: '{{ secret(\"db\") }}'}]\n"
EVERYDAY = """\
#cloud-config
ec2secret:
  secrets:
    database: {secret: hunter2, kye: hunter2}
    broken: {parameter: 'hunter2 !'}
  files:
    - {path: /hunter2, from: databse, mode: 400}
    - path: /etc/a
      template: |
        hunter2
        {{ secret("broken") | to_json }}
  refesh: 1h
users:
  - {name: a, hashed_passwd: '{{ secret("datbase") }}'}
  - {name: b, hashed_passwd: '{{ secret("broken") }}'}
runcmd:
  - ec2secrets place broken /etc/b --onwer hunter2
# ec2secrets-file other secret=a kye=hunter2
"""
MIXED_BOOTS = """\
  files: [{path: /a, template: '{{ secret("db") }}{{ secret("once") }}'}]
# ec2secrets-file once secret=a boot=first
"""
SAVED = {
    "crlf": lambda text: text.replace(b"\n", b"\r\n"),
    "byte-order mark": lambda text: b"\xef\xbb\xbf" + text,
    "leading blank line": lambda text: b"\n" + text,
    "no final newline": bytes.rstrip,
    "gzip": gzip.compress,
}


def sources_in(policy):
    return sorted(set(re.findall(r"prod/[a-z]+", policy)))


@each_command
@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_all_mistakes_are_named_at_once_and_nothing_is_stored(cli, aws, command, line_end):
    status, output, errors = cli(command, "a", a=EVERYDAY.replace("\n", line_end).encode())
    assert (status, output, aws.calls) == (1, b"", [])
    lines = [int(number) for number in re.findall(r"line (\d+) of", errors)]
    assert lines == [2, 4, 5, 7, 7, 11, 12, 14, 17, 18]
    nearest = re.findall(r"The nearest is (\S+)\.", errors)
    assert nearest == ["ec2secrets", "key", "database", "tojson", "refresh", "database", "--owner"]
    assert errors.endswith("[bad-declaration]\n")
    assert "hunter2" not in errors


@pytest.mark.parametrize("head", [CONFIG, JINJA])
def test_the_policy_covers_declared_secrets_and_nothing_misfires(aws, head):
    commands = "runcmd:\n  - ec2secrets place db /etc/a\n  - cat /run/ec2secrets/secrets/tls.key\n"
    user_data = head + PASSWORD + WHOLE + commands
    stub = ec2secrets.publish(user_data)
    with_loader = ec2secrets.loader(user_data)
    inspections = [ec2secrets.inspect(each) for each in (stub.user_data, with_loader.user_data)]
    for result in [stub, with_loader, ec2secrets.inspect(user_data), *inspections]:
        assert sources_in(result.iam_policy) == ["prod/app", "prod/db", "prod/edge"]
        assert result.warnings == ()


def test_a_secret_may_have_a_role_and_a_region():
    role = "arn:aws:iam::111122223333:role/reader"
    fields = {"secret": "prod/db", "role": role, "region": "eu-west-1"}
    declared = ec2secrets.inspect(CONFIG + json.dumps({"ec2secrets": {"secrets": {"db": fields}}}))
    line = f"# ec2secrets-file db secret=prod/db role={role} region=eu-west-1\n"
    as_line = ec2secrets.inspect(CONFIG + line)
    assert (declared.references, declared.roles) == (as_line.references, as_line.roles)
    assert role in declared.iam_policy


def test_inspect_lists_what_is_declared(cli):
    status, output, errors = cli("inspect", "a", a=(CONFIG + WHOLE).encode())
    assert (status, errors) == (0, "")
    assert b"  db: secret=prod/db key=password\n" in output
    assert b"Declared files:\n  /etc/nginx/edge.key\n  /etc/app/config.yaml\n" in output
    assert json.loads(cli("inspect", "--json", "a")[1])["services"] == ["worker.service"]


def test_online_asks_for_declared_secrets(aws):
    (fault,) = ec2secrets.inspect(CONFIG + SMALL, region="us-east-1", online=True).online.faults
    assert (fault.code, "prod/db" in fault.cause) == ("not-found", True)


def test_names_are_shared_between_the_payload_and_the_public_parts(aws):
    files = CONFIG + "ec2secrets: {files: [{path: /a, from: db}]}\n"
    for content, public in [(files, CONFIG + SMALL), (CONFIG + SMALL, files)]:
        stub = ec2secrets.publish(content, public=public).user_data
        assert [each.name for each in ec2secrets.inspect(stub).references] == ["db"]


def test_a_call_in_write_files_is_warned_of_unless_place_may_render_it():
    user_data = f"{CONFIG}{SMALL}write_files:\n- path: /a\n  content: a={{{{ secret('db') }}}}\n"
    (warning,) = ec2secrets.inspect(user_data).warnings
    assert warning.startswith("line 6 of the user-data has secret(), which is not replaced there")
    place = "runcmd: [[ec2secrets, place, --template, /a, /b]]\n"
    assert ec2secrets.inspect(user_data + place).warnings == ()


def test_a_declaration_for_apply_in_a_script_is_not_warned_of():
    place = "ec2secrets place --template - /a <<'END'\n{% set a = secret('db') %}\nEND\n"
    script = f"#!/bin/sh\nec2secrets apply - <<'END'\n{WHOLE}END\n{place}"
    assert ec2secrets.inspect(script).warnings == ()


def test_a_name_that_nothing_declares_is_still_warned_of():
    (warning,) = ec2secrets.inspect(f"{CONFIG}{SMALL}runcmd: [ec2secrets place a /a]\n").warnings
    assert warning == "line 4 of the user-data uses the file a, which no reference declares"


@each_command
@pytest.mark.parametrize(
    ("text", "code", "words"),
    [
        (SMALL + PASSWORD.replace("hashed_", ""), "bad-template", "where it is not replaced"),
        (SMALL + "runcmd: [a\n", "bad-declaration", "is not valid YAML"),
        (SMALL + "  refresh:\xa01h\n", "bad-declaration", "Replace the no-break spaces"),
        (SMALL + "\nfiles: [{path: /a, from: db}]\n", "bad-declaration", "files is not inside"),
        (SMALL + "user:\n  hashed_passwd: {{ secret('db') }}\n", "bad-template", "in quotes"),
        (SMALL + "  files: [{path: /dev/null, from: db}]\n", "bad-declaration", "not a regular"),
        (SMALL + MIXED_BOOTS, "bad-declaration", "the template has a reference with boot=first"),
        (f"# ec2secrets-file a secret=b\n{PASSWORD}", "bad-declaration", "is not declared"),
    ],
)
def test_other_refusals(cli, aws, command, text, code, words):
    assert_fails(cli(command, "a", a=(CONFIG + text).encode()), code, words)
    assert aws.calls == []


@pytest.mark.parametrize("command", ["inspect", "publish", "loader", "render"])
def test_what_is_past_a_limit_is_refused_quickly(cli, command):
    files = "".join(f"  - {{path: /a{number}, from: db}}\n" for number in range(100_000))
    started = time.process_time()
    assert_fails(cli(command, "a", a=f"{CONFIG}{SMALL}  files:\n{files}".encode()), "too-large")
    assert time.process_time() - started < 3


def test_a_file_in_our_own_folder_is_refused(cli):
    text = f"{CONFIG}{SMALL}  files: [{{path: {paths.RUN}/a, from: db}}]\n"
    assert_fails(cli("inspect", "a", a=text.encode()), "bad-declaration", "own files")


def test_a_file_for_apply():
    inspection = ec2secrets.inspect(WHOLE)
    assert sources_in(inspection.iam_policy) == ["prod/app", "prod/db", "prod/edge"]
    (warning,) = inspection.warnings
    assert "checked for `ec2secrets apply`. As user-data, it would fail" in warning
    with pytest.raises(ec2secrets.Failure, match="Make #cloud-config the very first line"):
        ec2secrets.inspect(f"# This was meant as user-data.\n{CONFIG}{WHOLE}")
    with pytest.raises(ec2secrets.Failure, match=r"line 7 of .* The nearest is tls\.key"):
        ec2secrets.inspect(WHOLE.replace("from: tls.key", "from: tls.kye"))


@pytest.mark.parametrize("save", SAVED.values(), ids=SAVED)
@pytest.mark.parametrize("head", [CONFIG, ""])
def test_a_file_as_users_save_it(cli, save, head):
    clean = (head + WHOLE).encode()
    for command in (["render"], ["inspect", "--policy"]):
        expected = cli(*command, "a", a=clean)
        assert (expected[0], cli(*command, "a", a=save(clean))) == (0, expected)


@pytest.mark.parametrize("text", [SMALL, f"# ec2secrets-file db secret=a\n{PASSWORD}"])
def test_the_last_release_refuses_what_is_passed_on(aws, text):
    user_data = CONFIG + text
    results = [
        ec2secrets.publish(user_data),
        ec2secrets.publish("#!/bin/sh\n", public=user_data, loader=True),
        ec2secrets.loader(user_data),
    ]
    for result in results:
        assert result.user_data.count(f"\n{NEEDS_DECLARATIONS}\n") == 1
        assert not any("0.4.0" in note for note in ec2secrets.inspect(result.user_data).notes)
    old = released.command(released.tree("0.4.0"), "inspect", "-", input=results[0].user_data)
    assert (old.returncode, old.stderr.endswith("[bad-reference]\n")) == (1, True)
    assert ec2secrets.inspect(user_data).notes[-1].endswith(NEEDS_DECLARATIONS)


def test_other_user_data_gets_no_such_line(aws):
    user_data = f"{CONFIG}# ec2secrets-file db secret=a\nruncmd: [a]\n"
    assert "requires=" not in ec2secrets.publish(user_data).user_data
    assert "requires=" not in ec2secrets.loader(user_data).user_data


def test_render(cli, aws):
    status, output, errors = cli("render", "a", a=multipart((JINJA + WHOLE).encode()))
    assert (status, errors, aws.calls) == (0, "", [])
    assert output.decode() == (
        "==> /etc/nginx/edge.key (owner root, mode 0400) <==\n<tls.key>\n\n"
        '==> /etc/app/config.yaml (owner app, mode 0440) <==\npassword: "<db>"\n'
    )


@pytest.mark.parametrize(
    ("template", "content"),
    [
        ("{{ (secret('db') | fromjson).user }}", "<db.user>"),
        ("{{ secret('db') | b64decode | trim }}", "<db | b64decode>"),
        ("{{ secret('db') | sha256 }} {{ 'a' | b64encode }}", "<db | sha256> YQ=="),
        ("{{ instance.id }}", "<instance.id>"),
        ("{% for a, b in (secret('db') | fromjson).items() %}{{ a }}={{ b }}{% endfor %}", None),
    ],
)
def test_render_keeps_a_placeholder_readable(cli, template, content):
    text = f"{SMALL}  files: [{{path: /a, template: {json.dumps(template)}}}]\n"
    status, output, errors = cli("render", "a", a=text.encode())
    assert (status, errors) == (0, "")
    assert output.decode().splitlines()[1] == (content or "<db key>=<db.*>")


def test_render_says_what_it_cannot_show(cli):
    template = "{{ 1 / (secret('db') | int) }}"
    text = f"{SMALL}  files: [{{path: /a, template: {json.dumps(template)}}}]\n"
    assert "/a cannot be rendered without real values" in cli("render", "a", a=text.encode())[2]
    assert "declares no file" in cli("render", "a", a=SMALL.encode())[2]
    assert_fails(cli("render", "a", a=b"#!/bin/sh\n"), "bad-declaration", "no top-level key")
    assert_fails(cli("render", "a", a=EVERYDAY.encode()), "bad-declaration", "7 mistakes")


def test_the_manuals_commands_print_what_it_shows(cli):
    example = blocks(REPOSITORY / "docs/declaration.md", "yaml")[0]
    page = REPOSITORY / "docs/launching.md"
    misspelt = example.replace("from: tls.key", "from: tls.kye").replace("owner:", "onwer:")
    _, rendered, _ = cli("render", "node.yaml", **{"node.yaml": example.encode()})
    _, _, refused = cli("inspect", "node.yaml", **{"node.yaml": misspelt.encode()})
    assert f"$ ec2secrets render node.yaml\n{rendered.decode()}" in blocks(page, "console")
    assert f"$ ec2secrets inspect node.yaml\n{refused}" in blocks(page, "console")
