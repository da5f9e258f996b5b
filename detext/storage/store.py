"""The interface that the local and the remote store share."""

import errno
import os
from contextlib import AbstractContextManager
from typing import BinaryIO, NamedTuple, Protocol

from detext.errors import DetextError

# Ends the name of a file or folder that is still being written.
PARTIAL = ".partial"
# Within an --output_dir: the folder for unfinished work, and the list of the files that are being moved out.
WORK = f".detext{PARTIAL}"
MOVING = f"{WORK}/names"


class Locked(DetextError):
    """The error for a lock that another process holds."""


def is_lack_of_room(error: BaseException | None) -> bool:
    """Whether a full disk, a quota or a limit on the size of files has caused the error."""
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return True
    return error is not None and is_lack_of_room(error.__cause__)


class File(NamedTuple):
    """A file or folder on any store."""

    path: str
    size: int = 0
    is_folder: bool = False
    is_stream: bool = False  # A pipe or device.

    @property
    def name(self) -> str:
        return os.path.basename(self.path.rstrip("/"))


class Store(Protocol):
    """The operations on files that every kind of store offers."""

    def stat(self, path: str) -> File | None:
        """Returns the file or folder at `path`, or None."""

    def children(self, folder: str) -> list[File]:
        """Returns what lies directly in `folder`; nothing if it does not exist."""

    def open_read(self, path: str) -> BinaryIO:
        """Opens a file to read its bytes as stored, without decompressing them."""

    def writing(self, path: str) -> AbstractContextManager[BinaryIO]:
        """Opens a file that appears at `path`, whole, when the block ends without an error."""

    def remove(self, path: str) -> None:
        """Removes a file, or a folder with its content, if it is there."""
