"""Run calls concurrently, and retry each with exponential backoff until a shared deadline."""

from __future__ import annotations

import random
import threading
import time
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future
from typing import Callable, Generic, NamedTuple, TypeVar

from ..errors import Failure, Outage, Transient, as_failure
from ..report import log_and_console

WORKERS = 24  # the calls that are in flight at once
THREAD_NAME = "ec2secrets"
FIRST_NOTICE_SECONDS = 5.0  # until the console first says what the node is waiting for
NOTICE_SECONDS = 30.0  # between later notices
_MORE_WORKERS_SECONDS = 2.0  # until the tasks that are still queued may get workers of their own
_RECENT_SECONDS = 15.0  # a success this recent means that the store is slow, rather than down
_THREAD_STACK_BYTES = 1 << 20  # with the default 8 MiB each, the workers could exceed a memory cap
T = TypeVar("T")


class Deadline(NamedTuple):
    """A time limit: `seconds` after `started`."""

    started: float  # by time.monotonic()
    seconds: float

    @classmethod
    def after(cls, seconds: float) -> Deadline:
        return cls(time.monotonic(), seconds)

    def elapsed(self) -> float:
        return time.monotonic() - self.started

    def wait(self, event: threading.Event, until: float) -> bool:
        """Wait for the event until `until` seconds after the start. Return whether it is set."""
        return event.wait(until - self.elapsed())


def pauses(
    uniform: Callable[[float, float], float] = random.uniform, first: float = 0.25, last: float = 3
) -> Iterator[float]:
    """Yield the seconds to wait before each retry. The ceiling doubles from `first` to `last`.

    Each pause is random, so that the nodes of a fleet do not retry together. `last` is low because
    a boot has only seconds to delete its chunks: longer pauses would leave the quota unused.
    """
    ceiling = first
    while True:
        yield uniform(ceiling / 4, ceiling)
        ceiling = min(2 * ceiling, last)


def in_background(task: Callable[[], T]) -> Future[T]:
    """Run a task on a thread that, unlike an executor's, cannot keep the process alive."""
    future: Future[T] = Future()

    def run() -> None:
        try:
            future.set_result(task())
        except Exception as error:
            future.set_exception(error)

    previous_size = threading.stack_size(_THREAD_STACK_BYTES)
    try:
        threading.Thread(target=run, name=THREAD_NAME, daemon=True).start()
    finally:
        threading.stack_size(previous_size)
    return future


class Batch(Generic[T]):
    """Calls `task(number)` for each number on worker threads, and retries Transient errors.

    Any other error stops the whole batch. Once run() has ended, `done` and `faults` do not change.
    """

    def __init__(self, task: Callable[[int], T], numbers: Iterable[int], progress: str) -> None:
        """`progress` completes a message such as "2 of 3 chunks have arrived"."""
        self.done: dict[int, T] = {}  # the result of each task that has succeeded
        self.faults: dict[int, Failure] = {}  # the last Transient error of each unfinished task
        self.retries = 0
        self.most_workers = WORKERS  # if the first workers are all slow or retrying
        self.meanwhile: Callable[[], object] | None = None  # optional work, for the time of waiting
        self._task = task
        self._progress = progress
        self._last_success = 0.0  # by time.monotonic()
        self._numbers = list(numbers)
        self._queue = deque(self._numbers)
        self._fatal_error: Failure | None = None
        self._lock = threading.Lock()
        self._stopped = threading.Event()

    def run(self, deadline: Deadline, no_answer: Callable[[], Failure]) -> None:
        """Wait until every task has succeeded, or raise a Failure no later than the deadline.

        Meanwhile, the console gets notices of what is wrong. `no_answer` returns the error to
        report if no call has failed yet, because they are all still waiting for a reply.

        No socket timeout covers a DNS lookup, or a reply that arrives a byte at a time. So this
        thread makes no calls itself, and at the deadline it abandons any worker that is stuck.
        """
        if not self._numbers:
            return
        for _ in range(min(len(self._numbers), WORKERS)):
            in_background(self._work)
        if self.meanwhile:
            in_background(self.meanwhile)
        if self.most_workers > WORKERS and len(self._numbers) > WORKERS:
            self._stopped.wait(min(_MORE_WORKERS_SECONDS, deadline.seconds / 4))
            for _ in range(min(len(self._queue), self.most_workers - WORKERS)):
                in_background(self._work)

        notice_time = FIRST_NOTICE_SECONDS
        while notice_time < deadline.elapsed():  # an earlier batch gave the earlier notices
            notice_time += NOTICE_SECONDS
        while not deadline.wait(self._stopped, min(notice_time, deadline.seconds)):
            with self._lock:
                if self._stopped.is_set():
                    break
                reason = self._reason_for_delay(deadline) or no_answer()
                if notice_time >= deadline.seconds:
                    self._stopped.set()
                    raise self._deadline_error(reason, deadline)
            waited = f"{notice_time:g} s, of at most {deadline.seconds:g} s"
            log_and_console(f"still waiting after {waited}: {reason}")
            notice_time += NOTICE_SECONDS
        if self._fatal_error:
            raise self._fatal_error

    def unfinished(self) -> list[int]:
        return [number for number in self._numbers if number not in self.done]

    def _reason_for_delay(self, deadline: Deadline) -> Failure | None:
        """Return why the batch has not finished, or None if nothing is answering."""
        fault = self.faults[min(self.faults)] if self.faults else None
        recent = min(_RECENT_SECONDS, deadline.elapsed() / 2)
        is_progressing = self.done and time.monotonic() - self._last_success <= recent
        if not is_progressing:
            return fault
        progress = f"{len(self.done)} of {len(self._numbers)} {self._progress}"
        if fault and fault.code != "timed-out":
            return fault.with_cause(f"{progress}, but {fault.cause}")
        return Failure(progress, "If the store is too slow, raise deadline_seconds", "slow-store")

    def _deadline_error(self, reason: Failure, deadline: Deadline) -> Failure:
        """Return the error for giving up. It is an Outage unless some task was last refused."""
        cause = f"{reason.cause} (gave up after {deadline.seconds:g} s)"
        if all(isinstance(fault, Outage) for fault in self.faults.values()):
            return Outage(cause, reason.remedy, reason.code)
        return Failure(cause, reason.remedy, reason.code)

    def _work(self) -> None:
        """Be one worker: take tasks from the queue until it is empty or the batch has stopped."""
        while True:
            with self._lock:
                if self._stopped.is_set() or not self._queue:
                    return
                number = self._queue.popleft()
            self._run_with_retries(number)

    def _run_with_retries(self, number: int) -> None:
        for pause in pauses():
            try:
                result = self._task(number)
            except Exception as error:
                self._record_error(number, error)
            else:
                self._record_success(number, result)
                return
            if self._stopped.wait(pause):
                return
            with self._lock:
                self.retries += 1

    def _record_error(self, number: int, error: Exception) -> None:
        with self._lock:
            if self._stopped.is_set():
                return
            if isinstance(error, Transient):
                self.faults[number] = error
            else:
                self._fatal_error = as_failure(error)
                self._stopped.set()

    def _record_success(self, number: int, result: T) -> None:
        with self._lock:
            if self._stopped.is_set():
                return
            self.done[number] = result
            self.faults.pop(number, None)
            self._last_success = time.monotonic()
            if len(self.done) == len(self._numbers):
                self._stopped.set()
