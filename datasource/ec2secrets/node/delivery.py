"""Fetch a payload's chunks from their store, save the payload on disk, and delete the chunks.

No chunk is deleted until the saved payload can survive a power cut. So at every moment, there is a
whole copy in the store or on the disk.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Callable, TypeVar

from .. import files, limits, paths
from ..aws.client import Client, Session
from ..aws.retry import Batch, Deadline
from ..aws.stores import STORES, Chunk
from ..errors import Failure, as_failure
from ..report import Report, log_and_console
from ..stubs import packing
from ..stubs.pointer import Pointer
from ..userdata import mime
from .state import State

T = TypeVar("T")

DELETE_SECONDS = 10  # the time limit for deleting, on a node with no finishing unit
BRIEF_DELETE_SECONDS = 2  # the limit when the finishing unit will delete any chunks that are left
_CAPA_NOT_FOUND_REMEDY = (
    "Replace the Machine. Its chunks are deleted once used, or once CAPA sees it fail"
)
_VERSION_NOT_FOUND_REMEDY = (
    "Launch with the newest stub. The chunk, or the version of it that this stub names, is gone: "
    "Secrets Manager removes a secret's oldest versions once it has more than 100"
)


def is_finishing_unit_enabled() -> bool:
    """Whether systemd will run `ec2secrets finish` after cloud-init, to delete leftover chunks."""
    if paths.LOADER_FINISHING_UNIT.is_file():
        return True
    return paths.FINISHING_UNIT.is_file() and paths.FINISHING_UNIT_LINK.is_symlink()


def delete_if_ours(client: Client, state: State, number: int, name: str) -> bool:
    """Delete a chunk that was fetched earlier, unless a newer payload has since taken its name.

    Return True if the chunk is gone, and False if the name now holds something else.
    """
    try:
        chunk = client.get_chunk(name)
    except Failure as failure:
        if failure.code == "not-found":
            return True
        if failure.code == "corrupt-payload":  # the name holds something that is not a chunk
            return False
        raise
    if not state.came_from(number, chunk):
        return False
    client.delete_chunk(name, chunk.arn)
    return True


class Delivery:
    """The delivery of the payload that `pointer` names. It records its progress in `report`."""

    def __init__(self, pointer: Pointer, state: State, session: Session, report: Report) -> None:
        self._pointer = pointer
        self._state = state
        self._session = session
        self._report = report
        self._fetched: list[Chunk] = []  # stays empty if the payload comes from the disk
        report.store = pointer.store
        report.region = pointer.region
        report.prefix = pointer.prefix
        report.chunks = pointer.chunks
        report.keep = pointer.keep

    def payload(self, read: Callable[[mime.Document, bool], T]) -> T:
        """Return what `read` makes of the saved payload, or else fetch, verify and save it.

        `read` is told whether the payload was saved before. It may refuse it, by raising.
        """
        if document := self._load_saved():
            self._report.source = "disk"
            return read(document, True)
        self._fetched = self._fetch()
        joined = b"".join(chunk.content for chunk in self._fetched)
        with self._errors_with_location():
            stream = STORES[self._pointer.store].decode(joined)
            payload = packing.unpack(stream, self._pointer.sha256)
            result = read(packing.read_payload(payload), False)
        self._state.save(stream, [chunk.identity for chunk in self._fetched])
        self._report.source = "store"
        return result

    def undeleted(self) -> list[int]:
        """Return the numbers of the chunks that this node still has to delete."""
        if self._report.forgotten:
            return []
        return self._state.undeleted()

    def delete(self) -> None:
        """Delete the chunks, and warn of any that are left. Call this only after payload()."""
        if failure := self._delete(Deadline.after(DELETE_SECONDS)):
            advice = "The boot goes on, and the next one tries again."
            message = f"WARNING: {self._describe_undeleted()}: {failure} {advice}"
            log_and_console(message, "WARNING")

    def delete_briefly(self) -> None:
        """Delete the chunks for a short time, and leave the rest to the finishing unit.

        This runs on a thread while cloud-init continues, so it also updates the report and closes
        the session. Call it only after payload().
        """
        if failure := self._delete(Deadline.after(BRIEF_DELETE_SECONDS)):
            unit = paths.FINISHING_UNIT.name
            log_and_console(f"{self._describe_undeleted()} yet: {failure.cause}. {unit} goes on.")
        self._report.retries = self._session.retries
        self._report.write()
        self._session.close()

    def _load_saved(self) -> mime.Document | None:
        """Return the saved payload, or what `ec2secrets forget` left in its place, or None."""
        stream = self._state.load()
        if stream is None:
            remains = self._state.load_forgotten()
            self._report.forgotten = bool(remains)
            return mime.read(remains, "what remains of the payload") if remains else None
        try:
            payload = packing.unpack(stream, self._pointer.sha256)
        except Failure:
            log_and_console(f"{self._state.path} is damaged, so the store is asked again")
            return None
        return packing.read_payload(payload)

    def _fetch(self) -> list[Chunk]:
        """Fetch all the chunks concurrently, and return them in order."""
        client = self._client()
        sizes: list[int] = []

        def get(number: int) -> Chunk:
            name = self._pointer.chunk_name(number)
            chunk = client.get_chunk(name, self._pointer.version_id(number))
            sizes.append(len(chunk.content))
            with self._errors_with_location():
                if sum(sizes) > limits.BYTES:
                    raise limits.too_large("the payload", "stored")
            return chunk

        numbers = range(self._pointer.chunks)
        batch = Batch(get, numbers, "chunks have arrived")
        try:
            self._session.run(batch, self._session.fetch_deadline(), client.no_answer_error)
        except Failure as failure:
            is_from_capa = self._pointer.sha256 is None  # Cluster API's stub has no digest
            if failure.code == "not-found" and is_from_capa:
                raise Failure(failure.cause, _CAPA_NOT_FOUND_REMEDY, failure.code) from None
            if failure.code == "not-found" and self._pointer.version_ids:
                raise Failure(failure.cause, _VERSION_NOT_FOUND_REMEDY, failure.code) from None
            raise
        finally:
            self._report.fetched = len(batch.done)
        return [batch.done[number] for number in numbers]

    def _delete(self, deadline: Deadline) -> Failure | None:
        """Delete chunks until the deadline. Return the reason if any are left. Never raise."""
        numbers = self.undeleted()
        if not numbers:
            return None
        batch = Batch(self._delete_chunk, numbers, "are deleted")
        failure = None
        try:
            if self._report.source == "disk":
                # The process that saved the payload may have been killed before it synced these.
                files.sync_folders(self._state.path.parent)
            self._session.run(batch, deadline, self._client().no_answer_error)
        except Exception as error:
            failure = as_failure(error)
            self._report.explain(failure)
        self._state.record_deleted(self._state.deleted().union(batch.done))
        self._report.deleted = sum(batch.done.values())
        self._report.undeleted = len(batch.unfinished())
        return failure

    def _delete_chunk(self, number: int) -> bool:
        """Delete one chunk. Return False if it was left because it belongs to a newer payload."""
        name = self._pointer.chunk_name(number)
        if not self._fetched:
            return delete_if_ours(self._client(), self._state, number, name)
        self._client().delete_chunk(name, self._fetched[number].arn)
        return True

    def _describe_undeleted(self) -> str:
        return f"{self._report.undeleted} of {self._pointer.chunks} chunks are not deleted"

    def _client(self) -> Client:
        pointer = self._pointer
        return self._session.client(STORES[pointer.store], pointer.region, pointer.endpoint)

    @contextlib.contextmanager
    def _errors_with_location(self) -> Iterator[None]:
        """Add the payload's store and prefix to the cause of any Failure in the block."""
        try:
            yield
        except Failure as failure:
            place = f"{self._pointer.store} {self._pointer.prefix}"
            raise failure.with_cause(f"{failure.cause} ({place})") from None
