"""Many nodes at once against a store's quotas, in simulated time, with the real retry policy."""

from __future__ import annotations

import heapq
import itertools
import random
from typing import NamedTuple

from ec2secrets.aws import retry
from ec2secrets.node.delivery import DELETE_SECONDS
from ec2secrets.settings import Settings

# AWS's default quotas, in calls a second: reads, and deletes.
QUOTAS = {"secretsmanager": (10_000, 50), "ssm": (40, 3)}
CHUNKS = {"secretsmanager": 3, "ssm": 6}  # the same 16 KB control-plane payload, as CAPA cuts it
CALL_SECONDS = 0.02


class Outcome(NamedTuple):
    delivered: int
    slowest: float  # seconds until the last node had its payload
    chunks: int
    undeleted: int
    unavoidable: int  # those that the quota would leave even if none of it went unused
    calls: int


class _Bucket:
    """A token bucket that holds one second of its rate. A throttled call costs nothing."""

    def __init__(self, rate):
        self.rate, self.tokens, self.time = rate, rate, 0.0

    def take(self, now):
        self.tokens, self.time = min(self.rate, self.tokens + (now - self.time) * self.rate), now
        self.tokens -= (allowed := self.tokens >= 1)
        return allowed


def simulate(store, nodes=500, seed=0) -> Outcome:
    chunks, dice = CHUNKS[store], random.Random(seed)
    assert chunks <= retry.WORKERS  # so every chunk has a worker of its own
    buckets = dict(zip(("get", "delete"), map(_Bucket, QUOTAS[store])))
    events, order = [], itertools.count()
    missing, ready, deleted, calls = [chunks] * nodes, [], 0, 0

    def start(now, node, call, seconds):
        for _ in range(chunks):
            event = (node, call, now + seconds, retry.pauses(dice.uniform))
            heapq.heappush(events, (now, next(order), event))

    for node in range(nodes):
        start(0.0, node, "get", Settings().deadline_seconds)
    while events:
        now, _, event = heapq.heappop(events)
        node, call, deadline, pauses = event
        if now + CALL_SECONDS > deadline:
            continue
        calls += 1
        if not buckets[call].take(now):
            heapq.heappush(events, (now + CALL_SECONDS + next(pauses), next(order), event))
        elif call == "delete":
            deleted += 1
        else:
            missing[node] -= 1
            if not missing[node]:
                ready.append(now + CALL_SECONDS)
                start(ready[-1], node, "delete", DELETE_SECONDS)
    total = nodes * chunks
    possible = int(QUOTAS[store][1] * (1 + max(ready) + DELETE_SECONDS - min(ready)))
    return Outcome(len(ready), max(ready), total, total - deleted, max(0, total - possible), calls)
