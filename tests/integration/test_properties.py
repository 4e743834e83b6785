import gzip

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from ec2secrets.publishing import account, writing
from ec2secrets.stubs.pointer import Pointer
from ec2secrets.userdata import parts
from tests.sandbox import samples
from tests.sandbox.aws import STORES
from tests.sandbox.node import stub_in
from tests.soak.parsing import EXAMPLES, WORDS, parse_everything

texts = st.text(st.characters(codec="utf-8"), max_size=200)
scripts = texts.map(lambda text: f"#!/bin/sh\n{text}".encode())
pointers = st.builds(
    Pointer,
    store=st.sampled_from(STORES),
    region=st.sampled_from(["us-east-1", "us-gov-west-1", "eusc-de-east-1"]),
    prefix=st.text("aZ09/_+=.@-", min_size=1, max_size=40),
    chunks=st.integers(1, 1024),
    sha256=st.binary(min_size=32, max_size=32).map(bytes.hex),
    keep=st.booleans(),
    kms_key=st.none() | st.just("alias/k"),
    endpoint=st.none(),
    version_ids=st.none(),
)


@given(st.lists(scripts, min_size=1, max_size=3), st.sampled_from(STORES))
@settings(max_examples=20, suppress_health_check=[HealthCheck.function_scoped_fixture])
def test_what_is_published_is_delivered(cli, node, aws, monkeypatch, bodies, store):
    monkeypatch.setattr(account.time, "sleep", lambda seconds: None)
    files = {f"file{number}": body for number, body in enumerate(bodies)}
    text = cli("publish", *files, "--store", store, **files)[1]
    assert [part.body for part in node.deliver(text)] == bodies
    assert aws.names() == []


@given(pointers, st.lists(scripts, max_size=2), st.integers(0, 4), st.booleans())
def test_a_stub_is_found_in_any_wrapping(pointer, public, layers, zipped):
    text = writing.stub(pointer, [parts.Part("", parts.SCRIPT, body) for body in public])
    for layer in range(layers):
        text = samples.multipart(("text/plain", text) if layer % 2 else text, newline=b"\r\n")
    found = stub_in(gzip.compress(text) if zipped else text)
    assert (found.pointer, [part.body for part in found.before]) == (pointer, public)


@given(
    st.sampled_from(EXAMPLES),
    st.lists(st.tuples(st.floats(0, 1), st.integers(0, 20), st.sampled_from(WORDS)), max_size=5),
)
@settings(max_examples=400)
def test_any_damage_ends_in_a_result_or_a_named_error(data, edits):
    for place, cut, word in edits:
        start = int(place * len(data))
        data = data[:start] + word + data[start + cut :]
    parse_everything(data)


@pytest.mark.parametrize(
    "word",
    [
        b"\n",
        b" ",
        b"a:\n",
        b"--b",
        b"\n--b\n",
        b"aws ",
        b";",
        b"# ec2",
        b"'",
        b"<<",
        b"\nH4sI",
        b"\ncontent-type:",
    ],
)
@pytest.mark.parametrize("example", [0, 1, 4], ids=["our stub", "CAPA's", "under a #!"])
@pytest.mark.timeout(60)
def test_long_runs_do_not_stall_a_pattern(word, example):
    """At this size a quadratic pattern would not finish."""
    head, tail = EXAMPLES[example].split(b"#!/bin/", 1)
    parse_everything(head + b"#!/bin/" + tail.replace(b"\n", b"\n" + word * 300_000, 1))
    parse_everything(b"Content-Type: multipart/mixed; boundary=b\n" + word * 300_000)
