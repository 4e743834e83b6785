"""Let `enable` and `disable` take their changes back when a signal ends them."""

from __future__ import annotations

import contextlib
import signal
from collections.abc import Iterator


@contextlib.contextmanager
def interrupted_at_most_once() -> Iterator[None]:
    """Treat SIGTERM and SIGHUP as Ctrl-C. Ignore a second signal, which would cut the undoing."""
    numbers = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
    usual = {number: signal.getsignal(number) for number in numbers}

    def interrupt(*_: object) -> None:
        for number in numbers:
            signal.signal(number, signal.SIG_IGN)
        raise KeyboardInterrupt

    try:
        for number, handler in usual.items():
            if handler != signal.SIG_IGN:  # as it is under nohup
                signal.signal(number, interrupt)
        yield
    finally:
        for number, handler in usual.items():
            signal.signal(number, handler)
