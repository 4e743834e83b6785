"""Move a payload from its store to the disk. It is always whole in one or the other."""

from __future__ import annotations

import logging
import time
from functools import cached_property
from typing import TYPE_CHECKING, Any

from .. import files, limits
from ..aws.retry import Batch
from ..aws.stores import STORES
from ..errors import Failure, as_failure
from ..report import Report, tell
from ..settings import Settings
from ..stubs import packing, stub
from ..stubs.pointer import Pointer
from ..userdata import mime, parts
from .state import State

if TYPE_CHECKING:
    from ..aws.client import Client

DELETE_SECONDS = 10


def verified(stream: bytes, pointer: Pointer) -> list[parts.Part]:
    """The payload's parts, if it is intact and all of them can run."""
    try:
        payload = stub.decoded(packing.unpack(stream, pointer.sha256))
        found = parts.runnable(mime.read(payload, "the payload", gzip_layers=1))
        if not found:
            raise packing.corrupt("is empty")
        if stub.stubs_among(found):
            raise packing.corrupt("is itself a stub")
        return found
    except Failure as failure:
        raise located(failure, pointer) from None


def located(failure: Failure, pointer: Pointer) -> Failure:
    return Failure(f"{failure.cause} ({pointer.store} {pointer.prefix})", failure.remedy)


class Delivery:
    def __init__(
        self,
        pointer: Pointer,
        state: State,
        settings: Settings,
        metadata_address: str,
        report: Report,
    ) -> None:
        self._pointer, self._state, self._settings = pointer, state, settings
        self._metadata_address = metadata_address
        self._report = report
        report.store, report.region, report.prefix = pointer.store, pointer.region, pointer.prefix
        report.chunks, report.keep = pointer.chunks, pointer.keep

    def payload(self) -> list[parts.Part]:
        """The saved payload, or else fetch, verify and save it."""
        if (stream := self._state.load()) is not None:
            try:
                found = verified(stream, self._pointer)
                self._report.source = "disk"
                return found
            except Failure:
                tell(f"{self._state.path} is damaged, so the store is asked again")
        stream = self._fetch()
        found = verified(stream, self._pointer)
        self._state.save(stream)
        self._report.source = "store"
        return found

    def delete(self) -> None:
        """Delete what is still owed. Call this only after payload(). It warns and never raises."""
        deleted = self._state.deleted()
        owed = [n for n in range(self._pointer.chunks) if n not in deleted]
        if self._pointer.keep or not owed:
            return
        batch = Batch(lambda number: self._client.delete(number), owed)
        try:
            if self._report.source == "disk":  # the save may have been killed before its last sync
                files.sync_folders(self._state.path.parent)
            self._run(batch, DELETE_SECONDS)
        except Exception as error:
            failure = as_failure(error)
            self._report.explain(failure)
            tell(
                f"WARNING: {len(owed) - len(batch.done)} of {self._pointer.chunks} chunks are not "
                f"deleted: {failure} The boot goes on, and the next one tries again.",
                logging.WARNING,
            )
        self._state.record_deleted(deleted.union(batch.done))
        self._report.deleted = len(batch.done)
        self._report.undeleted = len(owed) - len(batch.done)

    def close(self) -> None:
        if "_client" in vars(self):
            self._client.close()

    @cached_property
    def _client(self) -> Client:
        from ..aws.client import Client  # a boot that calls no store never loads this

        return Client(self._pointer, self._settings, self._metadata_address)

    def _fetch(self) -> bytes:
        sizes: list[int] = []

        def get(number: int) -> bytes:
            chunk = self._client.get(number)
            sizes.append(len(chunk))
            if sum(sizes) > limits.BYTES:
                raise located(packing.too_large("the payload", "stored"), self._pointer)
            return chunk

        batch = Batch(get, range(self._pointer.chunks))
        try:
            self._run(batch, self._settings.deadline_seconds)
        finally:
            self._report.fetched = len(batch.done)
        try:
            return STORES[self._pointer.store].decode(
                b"".join(c for _, c in sorted(batch.done.items()))
            )
        except Failure as failure:
            raise located(failure, self._pointer) from None

    def _run(self, batch: Batch[Any], seconds: float) -> None:
        started = time.monotonic()
        try:
            batch.run(started, seconds, self._client.silence, tell)
        finally:
            self._report.retries += batch.retries
