"""ec2secrets delete: remove the chunks that a stub points to."""

from __future__ import annotations

from argparse import Namespace

from ..errors import Failure
from ..publishing.publication import delete
from ..publishing.upload import ChunksLeft
from ..stubs import finding
from .terminal import complain, read_file, show_progress


def run(arguments: Namespace) -> int:
    file = read_file(arguments.stub)
    left: dict[str, Failure] = {}
    try:
        delete(
            file,
            profile=arguments.profile,
            endpoint_url=arguments.endpoint_url,
            progress=show_progress,
        )
    except ChunksLeft as error:
        left = error.left
    for name, failure in left.items():
        complain(f"could not remove {name}: {failure}")
    if stub := finding.find(finding.parts_of(file.content)):
        target = stub.pointer
        print(f"{target.chunks - len(left)} of {target.chunks} chunks of {target.prefix} are gone")
    return 1 if left else 0
