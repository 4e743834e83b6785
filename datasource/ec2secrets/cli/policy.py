"""The least IAM policy with which a node can take delivery."""

from __future__ import annotations

from typing import Any

from ..aws.stores import STORES
from ..stubs.pointer import Pointer

_PARTITIONS = {
    "cn-": "aws-cn",
    "us-gov-": "aws-us-gov",
    "us-iso-": "aws-iso",
    "us-isob-": "aws-iso-b",
    "eu-isoe-": "aws-iso-e",
    "us-isof-": "aws-iso-f",
    "eusc-": "aws-eusc",
}


def for_node(target: Pointer) -> dict[str, Any]:
    store = STORES[target.store]
    partition = next((p for s, p in _PARTITIONS.items() if target.region.startswith(s)), "aws")

    def arn(service: str, resource: str) -> str:
        return f"arn:{partition}:{service}:{target.region}:*:{resource}"  # a stub has no account

    # One ? for each digit of a chunk's number. A * would also match longer prefixes.
    widths = range(1, len(str(target.chunks - 1)) + 1)
    names = [target.prefix + store.separator + "?" * width for width in widths]
    form = "parameter/{}" if store.name == "ssm" else "secret:{}-??????"
    actions = [store.get_action] if target.keep else [store.get_action, store.delete_action]
    statements: list[dict[str, Any]] = [
        {
            "Effect": "Allow",
            "Action": [f"{store.name}:{action}" for action in actions],
            "Resource": [
                arn(store.name, form.format(name.lstrip("/") if store.name == "ssm" else name))
                for name in names
            ],
        }
    ]
    if key := target.kms_key:
        decrypt: dict[str, Any] = {"Effect": "Allow", "Action": ["kms:Decrypt"]}
        resource = key.split(":", 5)[-1]
        if resource.startswith("alias/"):  # IAM cannot name a key by its alias, except like this
            keys = key.removesuffix(resource) + "key/*" if key != resource else arn("kms", "key/*")
            decrypt["Resource"] = [keys]
            decrypt["Condition"] = {"ForAnyValue:StringEquals": {"kms:ResourceAliases": resource}}
        else:
            decrypt["Resource"] = [key if key != resource else arn("kms", f"key/{key}")]
        statements.append(decrypt)
    return {"Version": "2012-10-17", "Statement": statements}
