"""Keeps a second run out of a folder in which one is alive."""

import contextlib
import errno
import fcntl
import os
import threading
import time
from collections.abc import Iterator

from detext.errors import DetextError
from detext.storage import files
from detext.storage.urls import is_remote

_POLLS_TO_EXPIRE = 6


class Locked(DetextError):
    """The error for a lock that another process holds."""


def lock(path: str) -> contextlib.AbstractContextManager[None]:
    """Returns a context that holds the lock file at `path`. Entering it raises `Locked` if it is taken."""
    return _lease(path) if is_remote(path) else _local_lock(path)


@contextlib.contextmanager
def _lease(path: str) -> Iterator[None]:
    """Holds a lock on a remote store, which has no locks of its own.

    The holder keeps rewriting the file, so a file that does not change was left by a dead run.
    """
    pause = files.seconds_between_polls(path)
    if seen := _content(path):
        for _ in range(_POLLS_TO_EXPIRE):
            time.sleep(pause)
            if _content(path) not in (seen, None):
                raise Locked(path)
    is_released = threading.Event()

    def renew() -> None:
        while not is_released.wait(pause):
            with contextlib.suppress(DetextError):
                files.write_bytes(path, os.urandom(8))

    mine = os.urandom(8)
    files.write_bytes(path, mine)
    if _content(path) != mine:
        raise Locked(path)
    renewer = threading.Thread(target=renew, daemon=True)
    renewer.start()
    try:
        yield
    finally:
        is_released.set()
        renewer.join()
        with contextlib.suppress(DetextError):
            files.remove(path)


def _content(path: str) -> bytes | None:
    try:
        return files.read_bytes(path)
    except DetextError:
        return None  # If the store is at fault, the write that follows says so.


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
        with contextlib.suppress(OSError):
            os.remove(path)
            for folder in made:
                os.rmdir(folder)
        os.close(descriptor)


def _acquire(path: str) -> int:
    while True:
        os.makedirs(os.path.dirname(path), exist_ok=True)
        descriptor = os.open(path, os.O_CREAT | os.O_RDWR, 0o666)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:
            if error.errno in (errno.EAGAIN, errno.EACCES):
                os.close(descriptor)
                raise Locked(path) from None
            return descriptor  # Some network file systems have no locks.
        if os.fstat(descriptor).st_nlink:
            return descriptor
        os.close(descriptor)  # Its last holder removed it while we were opening it.
