"""What the console says while a node waits, and when it gives up."""

import itertools

import pytest

from ec2secrets.aws import retry, transport
from ec2secrets.errors import Failure
from tests.sandbox import leaks, samples


def test_progress_while_chunks_are_arriving(aws, node, console, monkeypatch):
    monkeypatch.setattr(retry, "WORKERS", 1)
    monkeypatch.setattr(retry, "FIRST_NOTICE_SECONDS", 2)
    aws.latency = 0.1
    node.deliver(samples.capa(aws, size=600))
    notice = console.read_text().splitlines()[0]
    assert " chunks have arrived" in notice
    assert "no answer" not in notice


def test_a_store_that_is_slower_than_the_first_timeout(aws, node, monkeypatch):
    monkeypatch.setattr(transport, "READ_SECONDS", 0.1)
    aws.latency = 0.3
    node.deliver(samples.capa(aws))
    assert aws.names() == []


def test_connections_that_the_server_has_closed_are_not_used_again(aws, node, monkeypatch):
    monkeypatch.setattr(retry, "pauses", lambda: itertools.repeat(0.2))
    stub = samples.capa(aws, size=1000)
    aws.fault = lambda call: "idle"
    with pytest.raises(Failure, match="ResourceNotFoundException"):
        node.deliver(stub, deadline_seconds=2)
    assert len(aws.calls) > 0.9 * node.report.retries  # each retry reached the store


@pytest.mark.parametrize(
    ("write", "remedy"),
    [(samples.own, "publish with --keep"), (samples.capa, "Replace the Machine")],
)
def test_a_missing_chunk_has_the_remedy_of_whoever_wrote_the_stub(aws, node, write, remedy):
    stub = write(aws, samples.script("secret"))
    aws.take("secretsmanager", aws.names()[0])
    with pytest.raises(Failure, match=remedy) as raised:
        node.deliver(stub, deadline_seconds=1)
    assert raised.value.code == "not-found"
    assert ("--keep" in str(raised.value)) == (write is samples.own)


def test_an_expired_signature_is_retried_and_blamed_on_the_clock(aws, node):
    aws.fault = lambda call: "expired"
    with pytest.raises(
        Failure, match=r"SignatureExpired, and this node's clock says 2.*gave up"
    ) as raised:
        node.deliver(samples.capa(aws), deadline_seconds=1)
    assert not leaks.in_text(str(raised.value).encode(), leaks.canaries())


@pytest.mark.parametrize("path", ["api/token", "security-credentials"])
def test_a_throttled_metadata_service(aws, node, path):
    node.imds.fault = lambda asked: 429 if path in asked else None
    with pytest.raises(Failure, match=r"the metadata service is throttled.*HTTP 429") as raised:
        node.deliver(samples.capa(aws), deadline_seconds=1)
    assert "instance profile" not in str(raised.value)


def test_no_user_data_is_confirmed_by_a_404(aws, node):
    assert node.boot(b"") is None
    assert node.report.state == "no-stub"


def test_ordinary_user_data_that_cloud_init_missed(node):
    statuses = iter([503, 401])
    node.imds.fault = lambda path: next(statuses, None)
    node.imds.user_data = samples.script("x")
    assert node.boot(b"") == samples.script("x")
