"""A node, and `inspect`, with a stub or a loader that names the version of each chunk."""

import base64
import gzip
import json
import logging
import uuid

import pytest

import ec2secrets
from ec2secrets import paths
from ec2secrets.errors import Failure
from ec2secrets.publishing import archive, loaders, writing
from ec2secrets.stubs.pointer import Pointer
from tests.sandbox.samples import script


def store_version(aws, prefix, chunks, version_ids):
    for number, (chunk, version_id) in enumerate(zip(chunks, version_ids)):
        name = f"{prefix}-{number}"
        value = {"SecretBinary": base64.b64encode(chunk).decode(), "ClientRequestToken": version_id}
        if name in aws.names(with_code=True):
            aws.admin("secretsmanager", "PutSecretValue", SecretId=name, **value)
        else:
            aws.admin("secretsmanager", "CreateSecret", Name=name, **value)


def new_ids(count):
    return tuple(str(uuid.uuid4()) for _ in range(count))


def stored(aws, payload, one_id=False):
    stream, digest = writing.pack(payload)
    version_ids = new_ids(1) * 2 if one_id else new_ids(2)
    store_version(aws, "app", [stream[:20], stream[20:]], version_ids)
    named = version_ids[0] if one_id else version_ids
    return Pointer("secretsmanager", "us-east-1", "app", 2, digest, True, version_ids=named)


@pytest.mark.parametrize("one_id", [False, True])
def test_each_stub_gets_its_own_version(aws, node, one_id):
    stubs = {word: writing.stub(stored(aws, script(word), one_id)) for word in "abc"}
    for word, stub in stubs.items():
        assert [part.body for part in node.deliver(stub)] == [script(word)]
        assert ec2secrets.inspect(stub, online=True).online.faults == ()
    assert set(aws.operations()) == {"GetSecretValue"}


def test_version_ids_do_not_change_the_saved_name(aws, node):
    target = stored(aws, script("a"))
    with_ids, without = writing.stub(target), writing.stub(target._replace(version_ids=None))
    assert node.state(with_ids).path == node.state(without).path


def test_a_missing_version_is_explained_and_no_id_is_shown(aws, node, cli, console, caplog):
    caplog.set_level(logging.DEBUG)
    target = stored(aws, script("a"))
    node.deliver(writing.stub(target))
    gone = target._replace(sha256="0" * 64, version_ids=(target.version_id(0), *new_ids(1)))
    with pytest.raises(Failure, match=r"app-1 .* the version of it that this stub names") as caught:
        node.deliver(writing.stub(gone), deadline_seconds=1)
    assert caught.value.code == "not-found"

    status, output, errors = cli("inspect", "--online", "stub", stub=writing.stub(gone))
    assert (status, "1 of 2 chunks (app-1)" in errors, "names a version" in errors) == (
        1,
        True,
        True,
    )
    public = [path for path in paths.RUN.iterdir() if path.is_file() and path.stat().st_mode & 0o44]
    assert paths.STATUS in public
    shown = "".join(path.read_text() for path in [console, *public])
    shown += caplog.text + output.decode() + errors
    assert not [each for each in (*target.version_ids, *gone.version_ids) if each in shown]


def test_a_loader_whose_code_is_an_old_version_in_even_pieces(aws, cli):
    text = archive.text()
    pieces = [text[len(text) * each // 8 : len(text) * (each + 1) // 8] for each in range(8)]
    code = archive.pointer("us-east-1")._replace(prefix="code", chunks=8, version_ids=new_ids(8))
    store_version(aws, "code", map(gzip.compress, pieces), code.version_ids)
    store_version(aws, "code", [b"newer"] * 8, new_ids(8))
    stub = writing.stub(stored(aws, script("a")), [loaders.part(code)])

    status, output, errors = cli("inspect", "--online", "--json", "stub", stub=stub)
    assert (status, errors) == (0, "")
    shown = json.loads(output)
    assert shown["code"]["version_ids"] == list(code.version_ids)
    assert "the loader's code: code matches the loader's sha256" in shown["online"]["sound"]
    assert len(shown["iam_policy"]["Statement"][-1]["Resource"]) == 8
