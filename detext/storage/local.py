"""The machine's own file system."""

import contextlib
import os
import posixpath
import shutil
import stat
from collections.abc import Iterator
from typing import BinaryIO

from detext.storage.store import PARTIAL, File

_INVALID_NAME = 123  # Windows' error for a path with a wildcard, which no file there can have.


class LocalStore:
    """The `Store` for local paths."""

    def stat(self, path: str) -> File | None:
        try:
            found = os.stat(path)
        except (FileNotFoundError, NotADirectoryError):
            return None
        except OSError as error:
            if getattr(error, "winerror", 0) == _INVALID_NAME:
                return None
            raise
        is_folder = stat.S_ISDIR(found.st_mode)
        return File(path, found.st_size, is_folder, not (is_folder or stat.S_ISREG(found.st_mode)))

    def children(self, folder: str) -> list[File]:
        try:
            paths = [posixpath.join(folder, name) for name in os.listdir(folder or ".")]
        except (FileNotFoundError, NotADirectoryError):
            return []
        # A dangling link is listed, so that it is reported and not passed over.
        return [self.stat(path) or File(path) for path in paths]

    def open_read(self, path: str) -> BinaryIO:
        return open(path, "rb")

    @contextlib.contextmanager
    def writing(self, path: str) -> Iterator[BinaryIO]:
        if os.path.exists(path) and not os.path.isfile(path):  # A rename would replace a pipe or device.
            with open(path, "wb") as stream:
                yield stream
            return
        os.makedirs(os.path.dirname(path) or ".", exist_ok=True)
        partial = f"{path}.detext{PARTIAL}"  # No other program's file has such a name.
        self.remove(partial)  # A writer that is still at work on it keeps its own file, and fails below.
        with open(partial, "xb") as stream:
            made = os.fstat(stream.fileno())
            try:
                yield stream
                stream.flush()
                os.fsync(stream.fileno())
                if not _is_at(partial, made):
                    raise OSError("another command has begun to write it")
                stream.close()
                os.replace(partial, path)
            finally:
                is_left = _is_at(partial, made)
                with contextlib.suppress(OSError):  # On a full disk, closing fails as writing did.
                    stream.close()
                if is_left:
                    self.remove(partial)

    def remove(self, path: str) -> None:
        with contextlib.suppress(FileNotFoundError):
            if os.path.isdir(path) and not os.path.islink(path):
                shutil.rmtree(path)
            else:
                os.remove(path)


def _is_at(path: str, file: os.stat_result) -> bool:
    try:
        return os.path.samestat(os.stat(path), file)
    except FileNotFoundError:
        return False
