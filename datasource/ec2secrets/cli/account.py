"""The operator's calls to a store: with their usual AWS settings, and within its rate limit."""

from __future__ import annotations

import os
import sys
import time
from argparse import Namespace
from collections.abc import Iterator, Sequence
from typing import Any

import botocore.config
import botocore.session
from botocore.exceptions import BotoCoreError, ClientError, NoRegionError

from ..aws.stores import Store
from ..errors import Failure


class CallFailed(Failure):
    def __init__(self, cause: str, code: str = "", may_have_acted: bool = True) -> None:
        super().__init__(cause, "Check your AWS credentials, permissions and network")
        self.code = code
        self.may_have_acted = may_have_acted  # an attempt got no clear answer


class Account:
    def __init__(self, store: Store, region: str | None, arguments: Namespace) -> None:
        self.store = store
        self._next_call = 0.0
        self._sent = 0
        config = botocore.config.Config(
            connect_timeout=5, read_timeout=15, retries={"mode": "standard", "max_attempts": 4}
        )
        try:
            session = botocore.session.Session(profile=arguments.profile)
            self._client = session.create_client(
                store.name,
                region or os.environ.get("AWS_REGION") or None,
                endpoint_url=arguments.endpoint_url,
                config=config,
            )
        except NoRegionError:
            raise Failure("no region is set", "Give --region, or set AWS_REGION") from None
        except (BotoCoreError, OSError, ValueError) as error:
            raise Failure(str(error), "Check your AWS configuration") from None
        self.region: str = self._client.meta.region_name
        self._client.meta.events.register("before-send", self._pace)

    def call(self, operation: str, **parameters: Any) -> dict[str, Any]:
        name = parameters.get("Name") or parameters["SecretId"]
        failed, self._sent = f"{self.store.name}:{operation} on {name} failed", 0
        try:
            return dict(getattr(self._client, botocore.xform_name(operation))(**parameters))
        except ClientError as error:  # whose message can quote the value that was sent
            code = error.response["Error"].get("Code") or "unknown"
            unclear = self._sent > 1 or error.response["ResponseMetadata"]["HTTPStatusCode"] >= 500
            raise CallFailed(f"{failed}: {code}", code, unclear) from None
        except BotoCoreError as error:
            raise CallFailed(f"{failed}: {error}", may_have_acted=self._sent > 0) from None

    def remove(self, names: Sequence[str]) -> dict[str, Failure]:
        """Delete chunks, and return those that are left, with why. A missing one is no fault."""
        left: dict[str, Failure] = dict.fromkeys(names, Failure("not tried", "Try again"))
        for name in progress("deleting", names):
            try:
                self.store.delete(self.call, name)
            except CallFailed as failure:
                if failure.code != self.store.not_found:
                    left[name] = failure
                    if not failure.code:  # the store is out of reach: waiting again will not help
                        break
                    continue
            del left[name]
        return left

    def _pace(self, **_: Any) -> None:
        """Before every attempt, retries included. A tenth of the quota is left as a margin."""
        time.sleep(max(0, self._next_call - time.monotonic()))
        self._next_call = time.monotonic() + 1.1 / self.store.writes_per_second
        self._sent += 1


def progress(verb: str, names: Sequence[str]) -> Iterator[str]:
    for number, name in enumerate(names, 1):
        if sys.stderr.isatty():
            end = "\n" if number == len(names) else "\r"
            print(f"{verb} chunk {number} of {len(names)}", end=end, file=sys.stderr, flush=True)
        yield name
