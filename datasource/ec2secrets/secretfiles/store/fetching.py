"""Fetch the values of references, all at the same time, retrying until a deadline."""

from __future__ import annotations

import time
from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Callable

from ... import limits
from ...aws.client import Session
from ...aws.retry import Batch, Deadline
from ...aws.stores import Value
from ...errors import Failure, Outage, Transient
from ...references.syntax import Reference
from ...references.values import file_content
from ..values import REVOKED_CODES, Fetched, FileValue, Origin
from .sources import Caller, Reader

if TYPE_CHECKING:
    from .failover import Failover


class Fetcher:
    """Fetches references for one instance, during one boot or one command."""

    def __init__(
        self,
        session: Session,
        instance_id: str,
        region: str,
        known: Mapping[str, Origin],
        held: Mapping[str, FileValue],
    ) -> None:
        """`known` has the origin of each reference's last value, by the reference's line.

        `held` has the values that the node has now, by name.
        """
        self.session = session
        self.meanwhile: Callable[[], object] | None = None  # work to do during the calls
        self._instance_id = instance_id
        self._region = region
        self._known = known
        self._held = held
        self._lines: dict[str, str] = {}  # by name
        # What AWS last refused each source with. It outranks any later outage, which therefore
        # cannot hide a denial.
        self._refusals: dict[object, Failure] = {}

    def fetch(self, references: Sequence[Reference], deadline: Deadline) -> Fetched:
        """Fetch the references. Each gets its own outcome, so that no failure hides another.

        Each source is read once, however many files come from it.
        """
        self._lines = {each.name: each.line() for each in references}
        by_source: dict[object, list[Reference]] = {}
        for written in references:
            reference = written.resolved(self._instance_id, self._region)
            by_source.setdefault(_source_key(reference), []).append(reference)
        sources = [self._source(readers) for readers in by_source.values()]

        def no_answer_error() -> Failure:
            return sources[batch.unfinished()[0]].no_answer_error()

        numbers = range(len(sources))
        batch = Batch(lambda n: sources[n].attempt(), numbers, "referenced secrets have arrived")
        batch.most_workers = limits.REFERENCES  # a source that is never tried could hide a denial
        batch.meanwhile = self.meanwhile
        fetched = Fetched({}, {})
        try:
            self.session.run(batch, deadline, no_answer_error)
        except Failure as failure:
            if deadline.elapsed() < deadline.seconds:
                raise
            for number in batch.unfinished():
                source = sources[number]
                last = source.refusal or batch.faults.get(number) or source.no_answer_error()
                if failure.code == "slow-store" and last.code == "timed-out":
                    last = Outage(failure.cause, failure.remedy, failure.code)
                else:
                    last = last.with_cause(f"{last.cause} (gave up after {deadline.seconds:g} s)")
                fetched.failures.update(dict.fromkeys(source.names, last))
        for outcome in batch.done.values():
            fetched.values.update(outcome.values)
            fetched.failures.update(outcome.failures)
        self._refusals |= {key: s.refusal for key, s in zip(by_source, sources) if s.refusal}
        return fetched

    def _source(self, references: Sequence[Reference]) -> _Source:
        first = references[0]
        caller = Caller(self.session, self._instance_id, self._region)
        reader = Reader(first, first.source_region or self._region, caller)
        source = _Source(references, reader)
        source.refusal = self._refusals.get(_source_key(first))

        failover_region = self.session.settings.failover_region
        is_local = reader.region == self._region
        # Another region's source has no replica, but its role is assumed in the instance's region.
        if failover_region and failover_region != self._region and (is_local or first.role):
            from .failover import Failover  # here, so that only a node with the setting loads it

            is_outdated = partial(self._is_outdated, references)
            region = failover_region if is_local else reader.region
            source.failover = Failover(reader, region, failover_region, is_outdated)
        return source

    def _is_outdated(self, references: Sequence[Reference], value: Value) -> bool:
        """Tell whether a value was stored before one that the node has had, and may differ."""
        for reference in references:
            held = self._held.get(reference.name)
            origin = self._known.get(self._lines[reference.name]) or (held and held.origin)
            if not (origin and origin.created and value.created) or value.created >= origin.created:
                continue
            # Secrets Manager's replicas keep a version's id. SSM numbers each region's by itself.
            if reference.store == "secretsmanager" and value.version == origin.version:
                continue
            is_held = held and held.origin.version == origin.version
            if not (held and is_held and file_content(reference, value.content) == held.content):
                return True
        return False


def _source_key(reference: Reference) -> object:
    source = (reference.store, reference.source, reference.is_path, reference.region)
    return (source, reference.stage or "AWSCURRENT", reference.role)


class _Source:
    """One secret, parameter or path, and the references that take their files from it."""

    def __init__(self, references: Sequence[Reference], reader: Reader) -> None:
        self.names = [reference.name for reference in references]
        self.failover: Failover | None = None
        self.refusal: Failure | None = None
        self._references = references
        self._reader = reader

    def attempt(self) -> Fetched:
        """Try once to get the content of each reference's file."""
        try:
            value, region = self._read()
        except Failure as failure:
            return self._without_a_value(failure)
        is_replica = region != self._reader.region
        origin = Origin(time.time(), region, value.version, value.created, is_replica=is_replica)
        fetched = Fetched({}, {})
        for reference in self._references:
            try:
                content = file_content(reference, value.content)
                fetched.values[reference.name] = FileValue(
                    content, origin._replace(is_absent=content is None)
                )
            except Failure as failure:
                fetched.failures[reference.name] = failure
        return fetched

    def no_answer_error(self) -> Failure:
        return self._named(self._reader.client.no_answer_error())

    def _read(self) -> tuple[Value, str]:
        if self.failover and not self.refusal:
            return self.failover.read()
        return self._reader.read(), self._reader.region

    def _without_a_value(self, failure: Failure) -> Fetched:
        """Return the outcome of a failed read, or raise the failure for the batch to handle."""
        if failure.code == "not-found" and all(each.optional for each in self._references):
            now = time.time()
            absent = FileValue(None, Origin(now, self._reader.region, created=now, is_absent=True))
            return Fetched(dict.fromkeys(self.names, absent), {})
        failure = self._named(failure)
        if failure.code in REVOKED_CODES:
            self.refusal = failure
        if not isinstance(failure, Transient):
            return Fetched({}, dict.fromkeys(self.names, failure))
        raise failure from None

    def _named(self, failure: Failure) -> Failure:
        return failure.with_cause(f"reference {self.names[0]}: {failure.cause}")
