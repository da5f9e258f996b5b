"""Local folders for temporary files, which do not outlast even a process that is killed.

A process holds a lock in each of its folders, and the system frees that when the process dies.
"""

import contextlib
import glob
import os
import shutil
import socket
import tempfile
from collections.abc import Iterator

from detext.storage.files import explained
from detext.storage.lock import try_lock

_PREFIX, _LOCK, _CONTENT = "detext-", "scratch.lock", "files"


@contextlib.contextmanager
def scratch_folder() -> Iterator[str]:
    """Yields an empty folder in TMPDIR, and removes it afterwards."""
    remove_abandoned_scratch()
    with contextlib.ExitStack() as stack:
        with explained("write in", "TMPDIR"):
            folder = stack.enter_context(
                tempfile.TemporaryDirectory(prefix=_PREFIX, ignore_cleanup_errors=True)
            )
            lock = stack.enter_context(open(os.path.join(folder, _LOCK), "wb", buffering=0))
            content = os.path.join(folder, _CONTENT)
            os.mkdir(content)
        stack.callback(shutil.rmtree, content, ignore_errors=True)  # While the lock still marks the folder.
        with contextlib.suppress(OSError):  # Some file systems have no locks. The folder then stays unsigned.
            if try_lock(lock.fileno()):
                lock.write(_signature(folder))
        yield content


def remove_abandoned_scratch() -> None:
    """Removes the scratch folders that this user's dead processes have left in TMPDIR."""
    with contextlib.suppress(OSError):  # There may be no TMPDIR at all.
        for folder in glob.glob(os.path.join(glob.escape(tempfile.gettempdir()), f"{_PREFIX}*")):
            with contextlib.suppress(OSError):  # It is in use, or it is no scratch folder.
                _remove_if_abandoned(folder)


def _remove_if_abandoned(folder: str) -> None:
    path, signature = os.path.join(folder, _LOCK), _signature(folder)
    # Windows has no user ids, and gives each user a TMPDIR.
    if (hasattr(os, "getuid") and os.lstat(folder).st_uid != os.getuid()) or not os.path.isfile(path):
        return
    with open(path, "r+b") as lock:
        if lock.read(len(signature) + 1) != signature or not try_lock(lock.fileno()):
            return
        shutil.rmtree(os.path.join(folder, _CONTENT), ignore_errors=True)
    shutil.rmtree(folder)


def _signature(folder: str) -> bytes:
    """Returns what a folder's lock holds once it is taken.

    With the folder's name, a copy does not pass for scratch. With the machine's, nor does a folder on a
    shared disk whose lock this machine might not see.
    """
    return os.fsencode(f"{socket.gethostname()} {os.path.basename(folder)}")
