"""The locks by which the processes of a search take turns. The system frees those of one that dies."""

import contextlib
import time
from collections.abc import Iterator

from detext import storage


def try_lock(stack: contextlib.ExitStack, path: str) -> bool:
    """Whether the lock was free. If so, the stack now holds it."""
    try:
        stack.enter_context(storage.lock(path))
    except storage.Locked:
        return False
    return True


@contextlib.contextmanager
def awaited(path: str) -> Iterator[None]:
    """Holds the lock, once it is free."""
    with contextlib.ExitStack() as stack:
        while not try_lock(stack, path):
            time.sleep(0.02)
        yield
