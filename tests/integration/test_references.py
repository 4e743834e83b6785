import gzip
import json
import threading

import pytest

from ec2secrets import report
from ec2secrets.errors import Failure
from ec2secrets.stubs import finding, references
from tests.sandbox import leaks, samples
from tests.sandbox.aws import Aws
from tests.sandbox.samples import VALUE, multipart

ARN = "arn:aws:secretsmanager:us-east-2:111122223333:secret:edge-tls-AbCdEf"
PARAMETER_ARN = "arn:aws:ssm:us-east-2:111122223333:parameter/a/b"


def script(*lines):
    return "".join(["#!/bin/sh\n", *(f"# ec2secrets-file {line}\n" for line in lines)]).encode()


def find(user_data):
    return references.find(finding.parts_of(user_data))


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("a secret=prod/a", ("a", "secretsmanager", "prod/a", None, None)),
        (
            'tls.key \t key="api key"  secret=rds!db',
            ("tls.key", "secretsmanager", "rds!db", "api key", None),
        ),
        (f"a secret={ARN} stage=AWSPREVIOUS", ("a", "secretsmanager", ARN, None, "AWSPREVIOUS")),
        ("a parameter=/a/b:3", ("a", "ssm", "/a/b:3", None, None)),
        (f"a parameter={PARAMETER_ARN}:live", ("a", "ssm", f"{PARAMETER_ARN}:live", None, None)),
        ('a secret=a key="it\'s $(é)"', ("a", "secretsmanager", "a", "it's $(é)", None)),
    ],
)
def test_a_line_is_read_and_written_again(line, expected):
    (reference,) = find(script(line))
    assert reference == expected
    assert find(f"#!/bin/sh\n{reference.line()}".encode()) == [reference]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("", "needs a file name first"),
        ("a/hunter2 secret=a", "needs a file name first"),
        (".a secret=a", "needs a file name first"),
        ("secret=hunter2", "needs a file name first"),
        ("b", "needs exactly one source"),
        ("b secret=a parameter=/a", "needs exactly one source"),
        ("b secret=a secret=b", "has secret= twice"),
        ("b secret=a hunter2=1", "has an unknown field"),
        ("b secret=a # hunter2", "has an unknown field"),
        ("b secret=a key=", "has no printable value after key="),
        ("b secret='hunter2", "has an unclosed quote"),
        ("b secret='{{ hunter2 }}'", "has a secret= that is neither a secret's name nor its ARN"),
        (f"b parameter={ARN}", "has a parameter= that is neither"),
        (f"b secret={ARN.replace('us-east-2', 'evil.test')}", "has a secret= that is neither"),
        ("b parameter=/a stage=X", "has stage=, which is for secrets"),
        ("a secret=other", "gives the name a to a second source"),
        ("b secret=a key=" + "x" * 5000, "is over the limit of 4,096 bytes"),
    ],
    ids=lambda text: text[:30],
)
def test_a_malformed_line_is_named_and_not_quoted(line, message):
    user_data = multipart(script(), b"\n\n" + script("a secret=a", line))
    with pytest.raises(Failure, match=f"on line 4 of part 2 of the user-data {message}") as raised:
        find(user_data)
    assert "hunter2" not in str(raised.value)


def test_a_colon_after_the_keyword_is_malformed():
    with pytest.raises(Failure, match="has no space after"):
        find(b"#!/bin/sh\n# ec2secrets-file: a secret=a\n")


def test_the_same_line_twice_and_a_mere_mention():
    user_data = script("a secret=a", "a  secret='a'") + b"echo # ec2secrets-file b\n"
    assert [reference.name for reference in find(user_data)] == ["a"]


def test_the_limit():
    lines = [f"n{number} secret=a" for number in range(101)]
    assert len(find(script(*lines[:100]))) == 100
    with pytest.raises(Failure, match="over the limit of 100 references"):
        find(script(*lines))


@pytest.mark.timeout(60)
@pytest.mark.parametrize(
    "filler", [b" ", b"\n", b"# ec2secrets-file a secret=a\n", b"# ec2secrets-"]
)
def test_searching_16_mebibytes_does_not_stall(filler):
    user_data = script("a secret=a") + filler * ((16 << 20) // len(filler) - 100)
    assert len(find(user_data)) == 1


@pytest.mark.parametrize(
    "wrap",
    [
        pytest.param(bytes, id="plain"),
        pytest.param(gzip.compress, id="gzip"),
        pytest.param(lambda text: text.replace(b"\n", b"\r\n"), id="CRLF"),
        pytest.param(lambda text: (b"#cloud-config\n" + text[10:]).replace(b"\n", b"\r"), id="CR"),
        pytest.param(lambda text: multipart(("text/x-mine", text)), id="a handler's part"),
        pytest.param(lambda text: multipart(b"#!/bin/sh\n") + text[10:], id="after the parts"),
        pytest.param(lambda text: b"#cloud-config\n" + text[10:], id="a config of comments"),
    ],
)
def test_user_data_with_no_stub_is_left_as_it_is(aws, node, wrap):
    aws.put_text("ssm", "/a", VALUE)
    assert node.boot(wrap(script("a parameter=/a"))) is None
    assert node.secrets() == {"a": VALUE.encode()}
    assert node.report.state == "delivered"
    assert node.report.files == [{"name": "a", "source": "parameter=/a"}]


def test_the_files_are_root_only(aws, node):
    aws.put_text("ssm", "/a", VALUE)
    node.boot(script("a parameter=/a"))
    folder = report.PATH.with_name("secrets")
    assert folder.stat().st_mode & 0o777 == 0o700
    assert (folder / "a").stat().st_mode & 0o777 == 0o600


def test_each_secret_is_fetched_once_and_all_at_the_same_time(aws, node):
    members = {"text": "a\n", "number": 1, "none": None, "object": {"a": True}}
    aws.put_text("secretsmanager", "json", json.dumps(members))
    aws.put_text("ssm", "/a", "{}")
    both = threading.Barrier(2, timeout=4)
    aws.after = lambda call: both.wait()
    lines = [f"{key} secret=json key={key}" for key in members]
    node.boot(script(*lines, "whole parameter=/a", "now secret=json key=text stage=AWSCURRENT"))
    assert len(aws.calls) == 2
    assert node.secrets() == {
        **dict.fromkeys(("text", "now"), b"a\n"),
        **{"number": b"1", "none": b"null", "object": b'{"a": true}', "whole": b"{}"},
    }


def test_earlier_versions(aws, node):
    for value in ("old", "new"):
        aws.put_text("secretsmanager", "s", value)
        aws.put_text("ssm", "/p", value)
    node.boot(script("s secret=s stage=AWSPREVIOUS", "p parameter=/p:1", "now parameter=/p"))
    assert node.secrets() == {"s": b"old", "p": b"old", "now": b"new"}


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (VALUE, "is not a JSON object"),
        (f'["{VALUE}"]', "is not a JSON object"),
        (f'{{"{VALUE}": 1}}', "has no key k"),
    ],
    ids=["text", "list", "other keys"],
)
def test_a_bad_key_fails_at_once_and_quotes_nothing(aws, node, value, message, caplog):
    aws.put_text("secretsmanager", "s", value)
    with pytest.raises(Failure, match=f"reference a: s {message}"):
        node.boot(samples.capa(aws, script("whole secret=s", "a secret=s key=k")))
    assert node.report.retries == 0
    assert node.secrets() == {}
    assert "DeleteSecret" not in aws.operations()
    assert not leaks.in_text(caplog.text.encode(), leaks.canaries())


def test_a_store_that_does_not_answer_is_named_with_its_reference(aws, node):
    aws.fault = lambda call: "hang"
    with pytest.raises(Failure, match="reference a: no answer from"):
        node.boot(script("a secret=s"), deadline_seconds=0.5)


def test_the_payload_and_its_references_share_one_deadline(aws, node):
    aws.put_text("ssm", "/a", VALUE)
    aws.latency = 0.7
    with pytest.raises(Failure, match=r"gave up after 1\.2 s"):
        node.boot(samples.capa(aws, script("a parameter=/a")), deadline_seconds=1.2)


def test_a_stores_own_endpoint_wins(aws, node):
    other = Aws(aws.backend)
    aws.put_text("ssm", "/a", VALUE)
    node.boot(samples.capa(aws, script("a parameter=/a")), ssm_endpoint_url=other.url)
    other.close()
    assert other.operations() == ["GetParameter"]
    assert aws.operations() == ["GetSecretValue", "DeleteSecret"]


def test_inspect_gives_the_least_policy_and_what_another_account_must_add(cli):
    lines = ["a secret=prod/a", "b secret=prod/a key=k", f"c secret={ARN}", f"d secret={ARN[:-7]}"]
    lines += ["e parameter=/p/q:3", f"f parameter={PARAMETER_ARN}:live"]
    status, output, errors = cli(
        "inspect", "--policy", "--region", "cn-north-1", "a", a=script(*lines)
    )
    secrets, parameters = json.loads(output)["Statement"]
    assert status == 0
    assert secrets["Action"] == ["secretsmanager:GetSecretValue"]
    assert secrets["Resource"] == [
        "arn:aws-cn:secretsmanager:cn-north-1:*:secret:prod/a-??????",
        ARN,
        ARN[:-7] + "-??????",
    ]
    assert parameters["Action"] == ["ssm:GetParameter"]
    assert parameters["Resource"] == ["arn:aws-cn:ssm:cn-north-1:*:parameter/p/q", PARAMETER_ARN]
    assert "account 111122223333" in errors
    assert "resource policy" in errors
    assert "KMS key of its own" in errors
    assert b"b: secret=prod/a key=k" in cli("inspect", "a")[1]


@pytest.mark.parametrize("place", ["payload", "public", "a file of comments"])
def test_publish_copies_references_into_a_version_2_stub(cli, node, aws, place):
    aws.put_text("ssm", "/a", VALUE)
    files = {"a": script("a parameter=/a"), "b": script()}
    arguments = {"payload": ["a"], "public": ["b", "--public", "a"]}.get(place, ["a", "b"])
    if place == "a file of comments":
        files["a"] = multipart(script(), b"#cloud-config\n# ec2secrets-file a parameter=/a\n")
    stub = cli("publish", *arguments, **files)[1]
    assert b'"version":2}\n# ec2secrets-file a parameter=/a\n' in stub
    assert b"parameter/a" in cli("inspect", "--policy", "stub", stub=stub)[1]
    node.boot(stub)
    assert node.secrets() == {"a": VALUE.encode()}


def test_publish_writes_version_1_without_references(cli):
    assert b'"version":1}' in cli("publish", "a", a=script())[1]


def test_publish_refuses_a_malformed_line(cli, aws):
    status, _, errors = cli("publish", "a", a=script("a/b secret=a"))
    assert (status, aws.calls) == (1, [])
    assert "on line 2 of a needs a file name" in errors


def test_utf_16_is_an_error():
    with pytest.raises(Failure, match="has a reference, but is UTF-16 text"):
        find(script("a secret=a").decode().encode("utf-16"))


def test_a_number_stays_as_written(aws, node):
    aws.put_text("ssm", "/a", '{"version": 1.10}')
    node.boot(script("a parameter=/a key=version"))
    assert node.secrets() == {"a": b"1.10"}


@pytest.mark.parametrize("command", ["inspect", "publish"])
@pytest.mark.parametrize("start", [b"#", b"#  ", b"true # "])
def test_a_line_that_only_looks_like_a_reference_gets_a_warning(cli, command, start):
    status, _, errors = cli(command, "a", a=b"#!/bin/sh\n" + start + b"ec2secrets-file a secret=a")
    assert status == 0
    assert "line 2 of " in errors
    assert "looks like a reference, but is none" in errors


def test_inspect_warns_that_user_data_with_no_stub_is_not_repaired(cli):
    errors = cli("inspect", "a", a=b"\xef\xbb\xbf" + script("a secret=a"))[2]
    assert "is not repaired: byte-order mark" in errors


def test_publish_finds_a_reference_in_an_archive(cli):
    archive = "#cloud-config-archive\n" + json.dumps([script("a secret=a").decode()])
    assert b"\n# ec2secrets-file a secret=a\n" in cli("publish", "a", a=archive.encode())[1]


def test_delete_does_not_judge_references(cli, aws):
    stub = multipart(script("malformed"), samples.capa(aws))
    assert cli("delete", "stub", stub=stub)[0] == 0


def test_the_references_of_a_quoted_stub_are_not_this_nodes(cli):
    stub = cli("publish", "a", "--public", "a", a=script("theirs secret=a"))[1]
    user_data = b"#!/bin/sh\ncat <<END\n" + stub + b"END\n" + script("ours secret=b")
    assert [reference.name for reference in find(user_data)] == ["ours"]
    assert "warning" not in cli("inspect", "a", a=user_data)[2]
