"""Keeps a second run out of a folder in which one is alive."""

import contextlib
import os
import sys
from collections.abc import Iterator

from detext.storage import files
from detext.storage.lease import Lease
from detext.storage.store import Locked
from detext.storage.urls import is_remote


def lock(path: str, folder: str = "") -> contextlib.AbstractContextManager[None]:
    """Returns a context that holds the lock file at `path`. Entering it raises `Locked` if it is taken.

    A remote lock can be lost. Writes to `folder`, by default the lock's own, then raise.
    """
    return Lease(path, folder or os.path.dirname(path)).held() if is_remote(path) else _local_lock(path)


def try_lock(descriptor: int) -> bool:
    """Whether an open file was free, and is now locked until it is closed. OSError if there are no locks."""
    import filelock  # Too slow to import for --help.

    return filelock.lock_descriptor(descriptor, blocking=False)


@contextlib.contextmanager
def _local_lock(path: str) -> Iterator[None]:
    """Holds a file lock, which the system frees if the process dies.

    Folders that were made only for the lock are removed afterwards, if they are still empty.
    """
    made = []
    folder = os.path.dirname(os.path.abspath(path))
    while not os.path.exists(folder):
        made.append(folder)
        folder = os.path.dirname(folder)
    with files.explained("write", path):
        descriptor = _acquire(path)
    try:
        yield
    finally:
        if sys.platform == "win32":  # It removes no file that is open, here or in the lock's next holder.
            os.close(descriptor)
            _remove(path, made)
        else:
            _remove(path, made)
            os.close(descriptor)


def _remove(path: str, folders: list[str]) -> None:
    with contextlib.suppress(OSError):
        os.remove(path)
        for folder in folders:
            os.rmdir(folder)


def _acquire(path: str) -> int:
    while True:
        os.makedirs(os.path.dirname(path), exist_ok=True)
        descriptor = os.open(path, os.O_CREAT | os.O_RDWR, 0o666)
        try:
            is_ours = try_lock(descriptor)
        except OSError:
            return descriptor  # Some network file systems have no locks.
        if not is_ours:
            os.close(descriptor)
            raise Locked(path)
        if os.fstat(descriptor).st_nlink:
            return descriptor
        os.close(descriptor)  # Its last holder removed it while we were opening it.
