"""List every secret or parameter in a store. These calls return no values."""

from __future__ import annotations

from collections.abc import Iterator
from datetime import datetime
from typing import Any, NamedTuple

from . import descriptions
from .account import Account

# Cluster API Provider AWS (CAPA) gives each chunk this tag, with the role of its machine.
_CAPA_TAG = "sigs.k8s.io/cluster-api-provider-aws/role"
_CAPA_ROLES = ("control-plane", "node")


class Entry(NamedTuple):
    """One secret or parameter, which need not be ours."""

    name: str
    # What to delete it by. For a secret this is the ARN, which cannot match a later secret that
    # reuses the name. A parameter can be deleted only by name.
    identifier: str
    description: str
    created: datetime | None  # AWS may leave the date out
    has_capa_tag: bool


def entries(account: Account) -> list[Entry]:
    """Return everything in the account's store, each name once."""
    listed = _parameters(account) if account.store.name == "ssm" else _secrets(account)
    by_name = {entry.name: entry for entry in listed}  # pages can overlap while the store changes
    return list(by_name.values())


def _secrets(account: Account) -> Iterator[Entry]:
    """List Secrets Manager. AWS leaves out secrets that are scheduled for deletion."""
    for secret in paginate(account, "ListSecrets", "SecretList", MaxResults=100):
        tags = {tag["Key"]: tag.get("Value") for tag in secret.get("Tags", [])}
        yield Entry(
            name=secret["Name"],
            identifier=secret["ARN"],
            description=secret.get("Description", ""),
            created=_date_of_value(secret),
            has_capa_tag=tags.get(_CAPA_TAG) in _CAPA_ROLES,
        )


def _date_of_value(secret: dict[str, Any]) -> datetime | None:
    """Return when a secret was created or, if it may have had new versions, last changed."""
    version_ids = secret.get("SecretVersionsToStages", {})
    is_from_publish = any(each.startswith(descriptions.VERSION_ID_START) for each in version_ids)
    has_versions = is_from_publish or len(version_ids) > 1  # Terraform's last one keeps its label
    return secret.get("LastChangedDate" if has_versions else "CreatedDate")


def _parameters(account: Account) -> Iterator[Entry]:
    """List SSM Parameter Store.

    SSM's listing shows no tags. So it is listed a second time, filtered by CAPA's tag, which needs
    no further permission.
    """
    tag_filter = [{"Key": f"tag:{_CAPA_TAG}", "Values": _CAPA_ROLES}]
    tagged = _describe_parameters(account, ParameterFilters=tag_filter)
    tagged_names = {parameter["Name"] for parameter in tagged}
    for parameter in _describe_parameters(account):
        yield Entry(
            name=parameter["Name"],
            identifier=parameter["Name"],
            description=parameter.get("Description", ""),
            created=parameter.get("LastModifiedDate"),  # the only date that SSM gives
            has_capa_tag=parameter["Name"] in tagged_names,
        )


def _describe_parameters(account: Account, **filters: Any) -> Iterator[dict[str, Any]]:
    return paginate(account, "DescribeParameters", "Parameters", MaxResults=50, **filters)


def paginate(
    account: Account, operation: str, result_key: str, **parameters: Any
) -> Iterator[dict[str, Any]]:
    """Yield the items of every page. An empty page is not the end: only a missing token is."""
    while True:
        page = account.call(operation, **parameters)
        yield from page.get(result_key, [])
        if not page.get("NextToken"):
            return
        parameters["NextToken"] = page["NextToken"]
