"""Today's reader beside that of 0.2.0: the same parts, repairs, refusals and bytes handed over.

For a longer run, set EC2SECRETS_DOCUMENTS to the number of documents.
"""

import json
import os
import subprocess
import sys

import pytest

from tests.sandbox import REPOSITORY, released, slips
from tests.sandbox.samples import multipart
from tests.soak.parsing import WORDS

DOCUMENTS = int(os.environ.get("EC2SECRETS_DOCUMENTS", "1000"))
BATCH = 5000
SH = b"#!/bin/sh\n"
TYPE = b"Content-Type: text/x-shellscript"


def outcomes(tree, documents):
    lines = subprocess.run(
        [sys.executable, "-B", REPOSITORY / "tests/sandbox/reading.py"],
        input="".join(f"{document.hex()}\n" for document in documents),
        env={"PYTHONPATH": str(tree / "datasource")},
        stdout=subprocess.PIPE,
        text=True,
        check=True,
    ).stdout.splitlines()
    assert len(lines) == len(documents)
    return [json.loads(line) for line in lines]


def compared(documents):
    """Assert that both readers agree, and return what they make of each as a payload."""
    then = outcomes(released.tree("0.2.0"), documents)
    now = outcomes(REPOSITORY, documents)
    for document, old, new in zip(documents, then, now):
        assert new == old, document
    return [outcome["as a payload"] for outcome in now]


@pytest.mark.parametrize("first", range(0, DOCUMENTS, BATCH))
def test_generated_documents_are_read_alike(first):
    seeds = range(first, min(first + BATCH, DOCUMENTS))
    found = compared([slips.generate(seed, WORDS) for seed in seeds])

    # The documents must be worth comparing: many that run, every repair, and every loss.
    accepted = [outcome for outcome in found if "refused" not in outcome]
    refusals = "\n".join(outcome.get("refused", "") for outcome in found)
    assert len(accepted) > len(found) / 3
    assert len({repair for outcome in accepted for repair in outcome["repairs"]}) == 8
    for loss in (
        *("before its first boundary", "after its last boundary", "no blank line"),
        *("no line begins a part", "boundary is indented", "not valid base64", "not UTF-8"),
    ):
        assert loss in refusals


def layers(count):
    return multipart(layers(count - 1)) if count else SH


def headers(size):
    return multipart(b"X-A: " + b"a" * (size - len(b"X-A: \n\n")) + b"\n\n" + SH)


@pytest.mark.parametrize(
    ("make", "limit"),
    [
        pytest.param(layers, 10, id="layers"),
        pytest.param(lambda count: (TYPE + b"\n\n") * count + SH, 10, id="pasted layers"),
        pytest.param(lambda count: multipart(SH, multipart(*[SH] * (count - 1))), 999, id="parts"),
        pytest.param(headers, 16384, id="bytes of headers"),
        pytest.param(lambda count: TYPE + b";" * count + b"\n\n" + SH, 64, id="parameters"),
    ],
)
def test_each_limit_is_where_it_was(make, limit):
    within, over = compared([make(limit), make(limit + 1)])
    assert "over the limit" not in "".join(within["parts"])
    assert "over the limit" in over["refused"]
