"""What a store holds, page by page. These calls return no value, and a node never makes them."""

from __future__ import annotations

from collections.abc import Iterator
from datetime import datetime
from typing import Any, NamedTuple

from .account import Account

# CAPA gives each chunk this tag, with the role of the machine that it is for.
_CAPA_TAG = "sigs.k8s.io/cluster-api-provider-aws/role"
_CAPA_ROLES = ("control-plane", "node")


class Entry(NamedTuple):
    """A secret or a parameter, which may be anyone's."""

    name: str
    address: str  # for deleting it. A secret's ARN does not match a later secret of that name.
    description: str
    created: datetime | None  # AWS may leave it out
    has_capa_tag: bool


def entries(account: Account) -> list[Entry]:
    found = _parameters(account) if account.store.name == "ssm" else _secrets(account)
    by_name = {entry.name: entry for entry in found}  # pages can overlap while the store changes
    return list(by_name.values())


def _secrets(account: Account) -> Iterator[Entry]:
    """AWS leaves out those that are scheduled for deletion."""
    for secret in _items(account, "ListSecrets", "SecretList", MaxResults=100):
        tags = {tag["Key"]: tag.get("Value") for tag in secret.get("Tags", [])}
        yield Entry(
            name=secret["Name"],
            address=secret["ARN"],
            description=secret.get("Description", ""),
            created=secret.get("CreatedDate"),
            has_capa_tag=tags.get(_CAPA_TAG) in _CAPA_ROLES,
        )


def _parameters(account: Account) -> Iterator[Entry]:
    """SSM lists no tags, but it can filter by one, and that needs no further permission."""

    def described(**filters: Any) -> list[dict[str, Any]]:
        return list(_items(account, "DescribeParameters", "Parameters", MaxResults=50, **filters))

    by_tag = [{"Key": f"tag:{_CAPA_TAG}", "Values": _CAPA_ROLES}]
    tagged = {parameter["Name"] for parameter in described(ParameterFilters=by_tag)}
    for parameter in described():
        yield Entry(
            name=parameter["Name"],
            address=parameter["Name"],
            description=parameter.get("Description", ""),
            created=parameter.get("LastModifiedDate"),  # the only date that SSM gives
            has_capa_tag=parameter["Name"] in tagged,
        )


def _items(account: Account, operation: str, key: str, **asked: Any) -> Iterator[dict[str, Any]]:
    """Only a missing token ends the list. A page before the last may be empty."""
    while True:
        page = account.call(operation, **asked)
        yield from page.get(key, [])
        if not page.get("NextToken"):
            return
        asked["NextToken"] = page["NextToken"]
