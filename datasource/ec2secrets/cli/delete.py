"""ec2secrets delete: remove the chunks that a stub points to."""

from __future__ import annotations

import sys
from argparse import Namespace

from ..aws.stores import STORES
from ..errors import Failure
from ..stubs import stub
from . import inputs
from .account import Account


def run(arguments: Namespace) -> int:
    found = stub.find(inputs.read(arguments.stub))
    if found is None:
        raise Failure(f"{inputs.name_of(arguments.stub)} holds no stub", "Nothing was deleted")
    target = found.pointer
    if target.endpoint and not arguments.endpoint_url:
        # A file's say-so is not enough to send it the operator's credentials.
        raise Failure(
            f"the stub names the endpoint {target.endpoint}",
            "Give --endpoint-url, with that URL or another for the same store",
        )
    account = Account(STORES[target.store], target.region, arguments)
    left = account.remove([target.chunk_name(number) for number in range(target.chunks)])
    for name, failure in left.items():
        print(f"ec2secrets: could not remove {name}: {failure}", file=sys.stderr)
    print(f"{target.chunks - len(left)} of {target.chunks} chunks of {target.prefix} are gone")
    return int(bool(left))
