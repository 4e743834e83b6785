"""`publish --keep --prefix NAME`, run again."""

import base64
import itertools
import json
import os
import pickle
import threading
import time

import pytest
from moto.secretsmanager.models import secretsmanager_backends

import ec2secrets
from ec2secrets.errors import Failure
from ec2secrets.publishing import account
from ec2secrets.publishing.stores import STORES
from tests.sandbox import commands, released, samples
from tests.sandbox.node import stub_in
from tests.sandbox.samples import script

SECRETS = "secretsmanager"
AGAIN = ("publish", "--keep", "--prefix", "app")
WRITES = {"PutSecretValue", "UpdateSecretVersionStage", "DeleteSecret", "DeleteParameter"}
both_stores = pytest.mark.parametrize("store", STORES)


@pytest.fixture(autouse=True)
def small_chunks_and_no_pauses(monkeypatch):
    monkeypatch.setattr(account.time, "sleep", lambda seconds: None)
    monkeypatch.setattr(STORES[SECRETS], "chunk_size", 1000)
    monkeypatch.setattr(STORES["ssm"], "chunk_size", 1332)


def content(word, chunks=1):
    return script(word) + b"# " + base64.b64encode(samples.noise(1000 * chunks - 650))


def publish(payload, prefix="app", **options):
    return ec2secrets.publish(payload, keep=True, prefix=prefix, **options).user_data.encode()


def refusal(payload, **options):
    with pytest.raises(Failure) as caught:
        publish(payload, **options)
    return caught.value


def booted(node, stub):
    """What a new instance gets from a stub."""
    node.imds.instance_id = f"i-{os.urandom(8).hex()}"
    (part,) = node.deliver(stub)
    assert node.report.source == "store"
    return part.body


def everything(aws):
    """All that the stores say of each secret and parameter."""
    return [
        aws.admin("ssm", "GetParameterHistory", Name=name)
        if name.startswith("/")
        else aws.admin(SECRETS, "DescribeSecret", SecretId=name)
        for name in aws.names()
    ]


def assert_only_this_version_has_a_label(aws, stub):
    target = stub_in(stub).pointer
    labels = [secret["VersionIdsToStages"] for secret in everything(aws)]
    assert labels == [{target.version_ids: ["AWSCURRENT"]}] * target.chunks


def during_call(aws, number, action):
    """Run `action` before the store acts on a call, which is counted from now and from 0."""
    calls = itertools.count()

    def fault(call):
        if next(calls) == number:
            aws.fault = lambda call: None
            return action()
        return None

    aws.fault = fault


@both_stores
@pytest.mark.parametrize("chunks", [1, 3])
def test_the_same_content_changes_nothing(aws, node, store, chunks):
    options = {"store": store, "tags": {"team": "a"}, "kms_key": "alias/app"}
    first = ec2secrets.publish(content("a", chunks), keep=True, prefix="app", **options)
    before = everything(aws)
    assert len(before) == chunks
    assert ec2secrets.publish(content("a", chunks), keep=True, prefix="app", **options) == first
    assert (everything(aws), WRITES & set(aws.operations())) == (before, set())
    assert booted(node, first.user_data.encode()) == content("a", chunks)


def test_the_command_prints_the_same_stub_for_several_files_and_the_loader(aws, tmp_path):
    (tmp_path / "more").write_text("#cloud-config\nec2secrets:\n  secrets: {a: {secret: a}}\n")
    (tmp_path / "public").write_bytes(b"#!/bin/sh\n# ec2secrets-file b secret=b\necho public\n")
    arguments = [tmp_path / "more", *AGAIN[1:], "--loader", "--public", tmp_path / "public"]
    stubs = {commands.publish(aws, script("a"), *arguments) for _ in range(2)}
    assert (len(stubs), WRITES & set(aws.operations())) == (1, set())


def test_every_stub_still_boots_as_the_payload_grows_and_shrinks(aws, node):
    payloads = [content(word, chunks) for word, chunks in zip("abcda", (2, 2, 4, 1, 2))]
    stubs = []
    for payload in payloads:
        stubs.append(publish(payload))
        assert_only_this_version_has_a_label(aws, stubs[-1])
        assert publish(payload) == stubs[-1]
    assert [stub_in(stub).pointer.chunks for stub in stubs] == [2, 2, 4, 4, 4]
    assert len({stub_in(stub).pointer.version_ids for stub in stubs}) == 5
    assert [booted(node, stub) for stub in stubs] == payloads


def test_a_payload_with_fewer_bytes_than_there_are_secrets(aws, node, monkeypatch):
    monkeypatch.setattr(STORES[SECRETS], "chunk_size", 10)
    publish(content("a", 2))
    stub = publish(b"#!/bin/sh\nid\n")
    assert aws.get(SECRETS, f"app-{len(aws.names()) - 1}") == b"\0"
    assert booted(node, stub) == b"#!/bin/sh\nid\n"


def test_a_label_that_someone_added_leaves_the_old_version_too(aws):
    old = stub_in(publish(content("a"))).pointer.version_ids
    publish(content("b"))
    label = {"VersionStage": "last-good", "MoveToVersionId": old}
    aws.admin(SECRETS, "UpdateSecretVersionStage", SecretId="app-0", **label)
    assert_only_this_version_has_a_label(aws, publish(content("b")))


def test_ssm_refuses_new_content(aws, cli):
    publish(content("a", 2), store="ssm")
    before = everything(aws)
    for chunks in (1, 2, 3):
        status, output, errors = cli(*AGAIN, "--store", "ssm", "b", b=content("b", chunks))
        assert (status, output, everything(aws)) == (1, b"", before)
        assert "with other content, and only Secrets Manager can keep both" in errors


@both_stores
@pytest.mark.parametrize("word", "ab")
def test_a_one_time_payload_is_never_shared_or_changed(aws, store, word):
    ec2secrets.publish(content("a"), store=store, prefix="app")
    before = everything(aws)
    failure = refusal(content(word), store=store)
    assert (failure.code, everything(aws)) == ("prefix-taken", before)
    assert "is not part of a kept payload" in failure.cause
    assert str(pickle.loads(pickle.dumps(failure))) == str(failure)


def test_without_keep_the_prefix_is_taken(aws):
    publish(content("a"))
    with pytest.raises(Failure, match="app-0 exists already"):
        ec2secrets.publish(content("a"), prefix="app")
    assert aws.operations() == ["CreateSecret"] * 2


def by_release(aws):
    released.output("0.4.0", *AGAIN, "-", input=script("a").decode())


def by_terraform(aws):
    description = "ec2secrets kept payload: chunks=1 prefix=app"
    aws.admin(SECRETS, "CreateSecret", Name="app-0", Description=description)
    version = {"ClientRequestToken": "terraform-20270102045642045800000004", "SecretBinary": "YQ=="}
    aws.admin(SECRETS, "PutSecretValue", SecretId="app-0", **version)


def changed_by_hand(aws):
    publish(content("a", 2))
    aws.put_text(SECRETS, "app-1", "theirs")


@pytest.mark.parametrize("write", [by_release, by_terraform, changed_by_hand])
def test_a_value_that_another_wrote_gets_no_new_version(aws, write):
    write(aws)
    before = everything(aws)
    failure = refusal(content("b"))
    assert (failure.code, everything(aws)) == ("prefix-taken", before)
    assert "its value is not from `publish`" in failure.cause


def test_a_neighbours_secret_is_left_alone(aws, node):
    publish(content("a"))
    aws.put_text(SECRETS, "app-2", "theirs")
    publish(content("neighbour"), prefix="app-1")
    neighbours = everything(aws)[1:]
    stub = publish(content("b", 2))
    assert booted(node, stub) == content("b", 2)
    before = everything(aws)
    assert before[2:] == neighbours

    failure = refusal(content("c", 3))
    assert (failure.code, failure.cause[:20]) == ("prefix-taken", "app-2 exists already")
    assert everything(aws) == before


@both_stores
@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"kms_key": None}, "with the key"),
        ({"kms_key": "alias/other"}, "with the key"),
        ({"tags": {"team": "b"}}, "with other tags"),
        ({"tags": {"team": "a", "more": "c"}}, "with other tags"),
    ],
)
def test_another_key_or_other_tags_are_refused(aws, store, changes, words):
    options = {"store": store, "tags": {"team": "a"}, "kms_key": "abc"}
    publish(content("a"), **options)
    before = everything(aws)
    for word in "ab":
        failure = refusal(content(word), **options | changes)
        assert (failure.code, words in failure.cause) == ("prefix-taken", True)
    assert everything(aws) == before


def test_a_new_chunk_gets_the_key_and_the_tags(aws):
    publish(content("a"), kms_key="abc", tags={"team": "a"})
    key = "arn:aws:kms:us-east-1:123456789012:key/abc"
    publish(content("b", 2), kms_key=key, tags={"team": "a"})
    added = everything(aws)[1]
    assert (added["KmsKeyId"], added["Tags"]) == (key, [{"Key": "team", "Value": "a"}])


def test_without_the_permission_to_look(aws):
    aws.fault = lambda call: None if call.operation == "CreateSecret" else "AccessDeniedException"
    publish(content("a"))
    failure = refusal(content("a"))
    assert (failure.code, "secretsmanager:DescribeSecret" in failure.cause) == (
        "prefix-taken",
        True,
    )


@pytest.mark.parametrize("next_word", "ab")
def test_stopping_at_any_call(aws, node, next_word):
    """From that call on, nothing reaches the store, just as after a kill."""
    for last_call in itertools.count():
        old = publish(content("a", 2))
        aws.calls.clear()
        aws.fault = lambda call, last=last_call: len(aws.calls) > last and "ValidationException"
        try:
            publish(content("b", 3))
            break
        except Failure as failure:
            assert failure.code == "ValidationException"  # noqa: PT017
        aws.fault = lambda call: None
        assert "DeleteSecret" not in aws.operations()

        payload = content(next_word, 3 if next_word == "b" else 2)
        new = publish(payload)
        assert_only_this_version_has_a_label(aws, new)
        assert (booted(node, old), booted(node, new)) == (content("a", 2), payload)
        for name in aws.names():
            aws.take(SECRETS, name)
    assert last_call > 10


def test_a_lost_reply_at_any_call(aws, node):
    for number in range(16):
        publish(content("a"), prefix=f"app/{number}")
        during_call(aws, number, lambda: "lost")
        assert booted(node, publish(content("b", 2), prefix=f"app/{number}")) == content("b", 2)


def test_reads_that_lag_behind_the_writes(aws, monkeypatch):
    publish(content("a"))
    handle, stale = aws.backend.handle, [json.dumps(everything(aws)[0]).encode()] * 3

    def lagging(method, path, headers, body):
        status, reply, kind = handle(method, path, headers, body)
        is_stale = stale and status == 200 and headers["X-Amz-Target"].endswith("DescribeSecret")
        return status, stale.pop() if is_stale else reply, kind

    monkeypatch.setattr(aws.backend, "handle", lagging)
    stub = publish(content("b"))
    assert stale == []
    assert_only_this_version_has_a_label(aws, stub)


@pytest.mark.parametrize(
    ("is_first", "word", "chunks"), [(True, "b", 2), (True, "c", 1), (False, "c", 3)]
)
def test_another_publish_runs_between_any_two_calls(aws, node, is_first, word, chunks):
    def attempt(payload):
        try:
            stubs.append((publish(payload), payload))
        except Failure as failure:
            codes.append(failure.code)

    for number in itertools.count():
        stubs, codes = [], []
        if not is_first:
            attempt(content("a"))
        during_call(aws, number, lambda: attempt(content(word, chunks)))
        attempt(content("b", 2))
        aws.fault = lambda call: None
        if len(stubs) + len(codes) + is_first < 3:  # the outer one made fewer calls than that
            break
        assert codes in ([], ["prefix-busy"])
        attempt(content("d"))
        assert_only_this_version_has_a_label(aws, stubs[-1][0])
        assert [booted(node, stub) for stub, _ in stubs] == [payload for _, payload in stubs]
        for name in aws.names():
            aws.take(SECRETS, name)
    assert number >= 2


def test_several_at_once(aws, node):
    stubs, codes = {publish(content("old", 2)): content("old", 2)}, []

    def attempt(payload):
        try:
            stubs[publish(payload)] = payload
        except Failure as failure:
            codes.append(failure.code)

    threads = [threading.Thread(target=attempt, args=[content(n, n)]) for n in (1, 2, 3, 4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert (len(stubs) + len(codes), set(codes) - {"prefix-busy"}) == (5, set())
    assert {stub: booted(node, stub) for stub in stubs} == stubs


@both_stores
def test_a_first_publish_that_fails_removes_its_chunks_and_no_other_has_used_them(aws, store):
    others = []
    during_call(aws, 2, lambda: others.append(refusal(content("b"), store=store)) or "Denied")
    assert refusal(content("a", 3), store=store).code == "Denied"
    assert ([other.code for other in others], aws.names()) == (["prefix-busy"], [])


def test_a_first_publish_that_may_be_whole_is_not_removed(aws, node):
    """The last chunk is stored, but its publisher cannot tell. Another gives out a stub."""
    stubs = []

    def after(call):
        if call.name == "app-1":
            aws.after = aws.fault = lambda call: None
            stubs.append(publish(content("a", 2)))
            aws.fault = lambda call: None if call.operation == "DeleteSecret" else "reset"

    aws.fault = lambda call: "lost" if call.name == "app-1" else None
    aws.after = after
    assert refusal(content("a", 2)).code == "chunks-left"
    aws.fault = lambda call: None
    assert booted(node, stubs[0]) == content("a", 2)


def test_a_first_publish_that_was_killed_must_be_deleted(aws, cli):
    publish(content("a", 2))
    aws.take(SECRETS, "app-1")
    status, _, errors = cli(*AGAIN, "a", a=content("a", 2))
    assert (status, "`ec2secrets delete --prefix app` first. [prefix-busy]" in errors) == (1, True)
    assert [cli("delete", "--prefix", "app")[0], cli(*AGAIN, "a")[0]] == [0, 0]


def test_a_stub_that_cannot_be_printed_deletes_nothing(aws, node):
    old = publish(script("a"))
    reader, writer = os.pipe()
    os.close(reader)
    process = commands.start(aws, *AGAIN, "-", stdout=writer)
    os.close(writer)
    assert b"cannot print the stub" in process.communicate(script("b"), timeout=60)[1]
    assert (process.returncode, booted(node, old)) == (1, script("a"))


def test_list_shows_one_payload_with_the_age_of_its_newest_version(aws, cli):
    publish(content("a"))
    publish(content("b", 3))
    for secret in secretsmanager_backends[aws.account][aws.region].secrets.values():
        secret.created_date = secret.last_changed_date = int(time.time()) - 30 * 86400
    assert b"30d" in cli("list")[1]
    version_id = stub_in(publish(content("c"))).pointer.version_ids
    output = cli("list", "--json")[1]
    (row,) = json.loads(output)
    assert (row["prefix"], row["chunks"], row["use"]) == ("app", 3, "kept")
    assert (row["age_seconds"] < 600, version_id.encode() in output) == (True, False)
    assert b"Left alone: 1 kept" in cli("sweep", "--older-than", "1h", "--yes")[1]


@pytest.mark.parametrize("arguments", [["new"], ["--prefix", "app"]])
def test_delete_takes_every_version_but_not_for_an_old_stub(aws, cli, arguments):
    old, new = publish(content("a", 3)), publish(content("b"))
    status, _, errors = cli("delete", "old", old=old, new=new)
    assert (status, errors.endswith("[old-stub]\n"), len(aws.names())) == (1, True, 3)
    assert (cli("delete", *arguments)[0], aws.names()) == (0, [])
    assert len(ec2secrets.delete(old).not_found) == 3
