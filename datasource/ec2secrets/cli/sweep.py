"""ec2secrets sweep: delete one-time payloads that no node came for."""

from __future__ import annotations

from argparse import Namespace
from collections import Counter
from collections.abc import Sequence

from ..publishing import inventory, sweeping
from ..publishing.account import Account
from ..publishing.inventory import Payload
from .list import account_for, print_table
from .terminal import name_what_is_left, seconds_in


def run(arguments: Namespace) -> int:
    age_seconds = seconds_in(arguments.older_than, "--older-than")
    account = account_for(arguments)
    due = []
    reasons: Counter[str] = Counter()
    for payload in inventory.payloads(account):
        if reason := sweeping.reason_to_leave(payload, age_seconds, arguments.capa):
            reasons[reason] += 1
        else:
            due.append(payload)

    place = f"{account.store.name} in {account.region}"
    if due:
        print_table(due)
    if reasons:
        counts = [f"{count} {reason}" for reason, count in sorted(reasons.items())]
        print(f"Left alone: {', '.join(counts)}.")
    if not due:
        print(f"There is nothing to sweep from {place}.")
        return 0
    if not arguments.yes:
        print(f"Nothing was deleted. Add --yes to delete what the table shows from {place}.")
        return 0
    return _delete(account, due)


def _delete(account: Account, payloads: Sequence[Payload]) -> int:
    deleted = 0
    try:
        for number, (payload, left) in enumerate(sweeping.remove_each(account, payloads), 1):
            name_what_is_left(left)
            if not left:
                deleted += 1
                print(f"[{number}/{len(payloads)}] deleted {payload.prefix}", flush=True)
    finally:  # after Ctrl-C too
        print(f"{deleted} of {len(payloads)} payloads are gone.")
    return 0 if deleted == len(payloads) else 1
