"""Keep Python's collector of garbage away from code that is mostly imports."""

from __future__ import annotations

import contextlib
import gc
from collections.abc import Iterator


@contextlib.contextmanager
def uncollected() -> Iterator[None]:
    """Pause the collector for a block, and have it ignore every object that exists at the end.

    Python would otherwise search all the loaded modules for cycles as it exits. That takes tens of
    milliseconds in a stage of cloud-init, and the next stage waits for it. An object that is in no
    cycle is still freed as soon as it is unused.
    """
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        if was_enabled:
            gc.enable()


def collect_as_usual() -> None:
    """Have the collector search the objects that uncollected() has made it ignore."""
    gc.unfreeze()
