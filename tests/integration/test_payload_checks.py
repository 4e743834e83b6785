"""When a node checks a payload. tests/boot compares what it refuses with cloud-init."""

import gzip

import pytest

from ec2secrets import paths
from ec2secrets.errors import Failure
from tests.sandbox import samples
from tests.sandbox.samples import multipart

BROKEN = b'## template: jinja\n#cloud-config\nruncmd:\n  - "join hunter2"now\n'
GOOD = samples.script("joined")


def assert_refused(node, stub, words="not valid YAML (line 4)", code="bad-user-data"):
    node.aws.calls.clear()
    with pytest.raises(Failure) as raised:
        node.boot(stub)
    assert (raised.value.code, words in raised.value.cause) == (code, True), raised.value
    assert "DeleteSecret" not in node.aws.operations()
    assert "hunter2" not in paths.CONSOLE.read_text()


def test_each_boot_refuses_it_until_the_store_has_a_good_one(node, aws):
    stub = samples.capa(aws, BROKEN)
    for _ in range(2):
        assert_refused(node, stub)
    (name,) = aws.names()
    aws.take("secretsmanager", name)
    aws.put("secretsmanager", name, gzip.compress(GOOD))
    assert node.boot(stub) == GOOD


def test_a_second_payload_is_checked_on_every_boot_too(node, aws):
    node.boot(samples.capa(aws, GOOD))
    stub = samples.capa(aws, BROKEN)
    for _ in range(2):
        assert_refused(node, stub)


def test_a_saved_payload_is_refused_unless_it_has_run(node, aws):
    stub = samples.capa(aws, BROKEN)
    node.state(stub).save(gzip.compress(BROKEN), [])
    assert_refused(node, stub)
    (node.folder / paths.PAYLOAD_APPLIED).touch()
    assert node.boot(stub) == BROKEN


@pytest.mark.parametrize(
    ("line", "words"),
    [
        (b"# ec2secrets-set forget_after_boot=true", "would read too late"),
        (b"# ec2secrets-set: forget_after_boot=true", "is malformed"),
    ],
)
def test_a_setting_in_a_payload_is_not_ignored(node, aws, line, words):
    assert_refused(node, samples.capa(aws, GOOD + line), words, "bad-setting")


def test_a_public_part_handler_may_take_any_type(node, aws):
    stub = samples.own(aws, multipart(("text/x-shellscripts", b"hunter2")))
    assert_refused(node, stub, "probably a mistake")
    node.boot(multipart(("text/part-handler", b"#part-handler\n"), stub))
    assert node.report.state == "delivered"
