"""Many nodes at once against a store's quotas, in simulated time, with the real retry policy."""

from __future__ import annotations

import heapq
import itertools
import random
from functools import partial
from typing import NamedTuple

from ec2secrets.after import finish
from ec2secrets.aws import retry
from ec2secrets.node.delivery import BRIEF_DELETE_SECONDS
from ec2secrets.settings import Settings

# AWS's default quotas, in calls a second: reads, and deletes.
QUOTAS = {"secretsmanager": (10_000, 50), "ssm": (40, 3)}
CHUNKS = {"secretsmanager": 3, "ssm": 6}  # the same 16 KB control-plane payload, as CAPA cuts it
CALL_SECONDS = 0.02
REST_OF_STAGE_SECONDS = 5  # from the end of the boot's own deletion to the start of `finish`


class Outcome(NamedTuple):
    delivered: int
    slowest: float  # seconds until the last node had its payload
    chunks: int
    undeleted: int
    emptied: float  # seconds until the last chunk was deleted
    forced: float  # the least that the delete quota allows for that
    calls: int


class _Bucket:
    """A token bucket that holds one second of its rate. A throttled call costs nothing."""

    def __init__(self, rate):
        self.rate, self.tokens, self.time = rate, rate, 0.0

    def take(self, now):
        self.tokens, self.time = min(self.rate, self.tokens + (now - self.time) * self.rate), now
        self.tokens -= (allowed := self.tokens >= 1)
        return allowed


class _Fleet:
    """Each thread of each node is a generator, which yields the seconds that it waits."""

    def __init__(self, store, nodes, seed):
        self.chunks, self.uniform = CHUNKS[store], random.Random(seed).uniform
        self.reads, self.deletes = map(_Bucket, QUOTAS[store])
        self.now = self.emptied = 0.0
        self.calls, self.ready = 0, []
        self.stored = [set(range(self.chunks)) for _ in range(nodes)]
        self._threads, self._order = [], itertools.count()
        assert self.chunks <= retry.WORKERS  # so every chunk has a worker of its own
        for stored in self.stored:
            missing = set(stored)
            for number in stored:
                self._start(self._fetch(number, missing, stored))

    def run(self):
        while self._threads:
            self.now, _, thread = heapq.heappop(self._threads)
            if (seconds := next(thread, None)) is not None:
                self._start(thread, seconds)

    def _start(self, thread, seconds=0):
        heapq.heappush(self._threads, (self.now + seconds, next(self._order), thread))

    def _worker(self, call, seconds):
        deadline = self.now + seconds
        for pause in retry.pauses(self.uniform):
            if self.now + CALL_SECONDS > deadline:
                return False
            if call():
                yield CALL_SECONDS
                return True
            yield CALL_SECONDS + pause
        return False

    def _fetch(self, number, missing, stored):
        if (yield from self._worker(self._read, Settings().deadline_seconds)):
            missing.remove(number)
        if not missing:
            self.ready.append(self.now)
            for each in stored:
                self._start(self._worker(partial(self._delete, stored, each), BRIEF_DELETE_SECONDS))
            self._start(self._finish(stored), BRIEF_DELETE_SECONDS + REST_OF_STAGE_SECONDS)

    def _finish(self, stored):
        deadline = self.now + finish.SECONDS
        pauses = finish.long_pauses(self.uniform)
        for pause in finish.attempts(sorted(stored), partial(self._delete, stored), pauses):
            if self.now + pause > deadline:
                return
            yield CALL_SECONDS + pause

    def _read(self):
        self.calls += 1
        return self.reads.take(self.now)

    def _delete(self, stored, number):
        self.calls += 1
        if allowed := self.deletes.take(self.now):
            stored.remove(number)
            self.emptied = self.now
        return allowed


def simulate(store, nodes=500, seed=0) -> Outcome:
    fleet = _Fleet(store, nodes, seed)
    fleet.run()
    total, rate = nodes * fleet.chunks, QUOTAS[store][1]
    return Outcome(
        delivered=len(fleet.ready),
        slowest=round(max(fleet.ready), 2),
        chunks=total,
        undeleted=sum(map(len, fleet.stored)),
        emptied=round(fleet.emptied, 1),
        forced=round(max(0, total - rate) / rate, 1),  # the bucket begins full
        calls=fleet.calls,
    )
