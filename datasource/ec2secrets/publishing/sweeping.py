"""Choose among the payloads in a store, and delete those that are chosen."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ..errors import Failure
from . import inventory
from .account import NOT_TRIED, Account, Progress, no_progress
from .descriptions import ONE_TIME
from .inventory import Payload


def reason_to_leave(payload: Payload, age_seconds: int, with_capa: bool) -> str | None:
    """None means that a sweep takes the payload."""
    if payload.use != ONE_TIME:
        return payload.use
    if payload.writer == inventory.CAPA and not with_capa:
        return "CAPA's (see --capa)"
    age = payload.age_seconds()
    if age is None:
        return "of unknown age"
    if age < age_seconds:
        return "too young"
    if payload.not_yet_listed():  # by now, those names could be a newer payload's
        return "not yet listed in full"
    return None


def with_prefix(account: Account, prefix: str) -> Payload:
    """Only what `list` shows can be found, so a mistyped prefix cannot name another's secret."""
    if account.store.name == "ssm":
        prefix = "/" + prefix.strip("/")  # as `publish` spells it
    for payload in inventory.payloads(account):
        if payload.prefix == prefix:
            return payload
    raise Failure(
        f"no payload in {account.store.name} in {account.region} has the prefix {prefix!a}",
        "Give a whole prefix as `ec2secrets list` shows it, with the same --store and --region",
        "not-found",
    )


def remove(
    account: Account, payload: Payload, progress: Progress = no_progress
) -> dict[str, Failure]:
    """Delete a payload's chunks, even those not yet listed. Return those left, with why."""
    names = {chunk.address: chunk.name for chunk in payload.chunks}
    for number in payload.not_yet_listed():
        name = f"{payload.prefix}{account.store.separator}{number}"
        names[name] = name
    left = account.remove(list(names), progress)
    return {names[address]: failure for address, failure in left.items()}


def remove_each(
    account: Account, payloads: Sequence[Payload]
) -> Iterator[tuple[Payload, dict[str, Failure]]]:
    """Yield each payload with what is left of it. Stop calling a store that is out of reach."""
    for payload in payloads:
        if account.is_out_of_reach:
            yield payload, {chunk.name: NOT_TRIED for chunk in payload.chunks}
        else:
            yield payload, remove(account, payload)
