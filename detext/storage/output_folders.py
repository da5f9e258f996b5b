"""The --output_dir of a command: it must be new or empty, and one command at a time fills it.

A hidden folder inside it is ours as a whole. It has the lock, the files while they are made, and their names
while they are moved into place. So what a killed command has left can be told from anyone else's files.
"""

import contextlib
import os
from collections.abc import Iterator

from detext.errors import DetextError
from detext.storage import files
from detext.storage.bundles import in_order, own_parts
from detext.storage.lock import lock
from detext.storage.scratch import scratch_folder
from detext.storage.store import MOVING, WORK, Locked
from detext.storage.urls import is_remote

_LOCK, _STAGING = f"{WORK}/lock", f"{WORK}/files"


@contextlib.contextmanager
def output_folder(path: str) -> Iterator[str]:
    """Yields a local folder to fill. Its files are then moved to `path`: all of them, or none."""
    _check_is_free(path)
    with _claimed(path), contextlib.ExitStack() as stack:
        _check_is_free(path)  # Again, since another command may have finished just before we took the lock.
        _remove_unfinished(path)
        try:
            staging = stack.enter_context(scratch_folder()) if is_remote(path) else files.join(path, _STAGING)
            with files.explained("write", path):
                os.makedirs(staging, exist_ok=True)
                yield staging
                _move(staging, path)
        except BaseException:
            with contextlib.suppress(DetextError):  # The first error is the one to report.
                _remove_unfinished(path)
            raise


@contextlib.contextmanager
def _claimed(path: str) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        try:
            stack.enter_context(lock(files.join(path, _LOCK), path))
        except Locked:
            raise DetextError(
                f"Another command is writing --output_dir {path}. Wait for it, or name another folder."
            ) from None
        yield
    with contextlib.suppress(DetextError):
        if not files.children(files.join(path, WORK)):  # The lock leaves a folder that it did not make.
            files.remove(files.join(path, WORK))


def _check_is_free(path: str) -> None:
    ours = {files.join(path, WORK), *_moved(path)}
    if files.is_file(path) or any(one.path not in ours for one in files.children(path)):
        raise DetextError(f"--output_dir {path} is not empty. Name a new or empty folder.")


def _moved(path: str) -> list[str]:
    """Returns the files and folders that an unfinished command has moved into place."""
    listed = files.join(path, MOVING)
    if not files.exists(listed):
        return []
    return own_parts(path, set(files.read_bytes(listed).decode(errors="replace").splitlines()))


def _remove_unfinished(path: str) -> None:
    for part in [*_moved(path), files.join(path, MOVING), files.join(path, _STAGING)]:
        files.remove(part)


def _move(staging: str, path: str) -> None:
    names = in_order(staging)
    if any(files.exists(files.join(path, top)) for top in {name.partition("/")[0] for name in names}):
        raise DetextError(f"--output_dir {path} is not empty any more. Name a new or empty folder.")
    files.write_bytes(files.join(path, MOVING), "\n".join(names).encode())
    if is_remote(path):
        for name in names:
            files.upload(os.path.join(staging, name), files.join(path, name))
    else:
        for name in names:
            with open(os.path.join(staging, name), "r+b") as file:
                os.fsync(file.fileno())
        for top in dict.fromkeys(name.partition("/")[0] for name in names):
            os.rename(os.path.join(staging, top), os.path.join(path, top))
        files.remove(staging)
    files.remove(files.join(path, MOVING))
