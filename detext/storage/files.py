"""Reading, writing, listing and removing, on whichever store a path names."""

import contextlib
import fnmatch
import os
import posixpath
import re
from collections.abc import Iterator
from typing import BinaryIO

from detext.errors import DetextError
from detext.storage.lake_tables import LakeTables
from detext.storage.local import LocalStore
from detext.storage.remote import RemoteStore
from detext.storage.store import MOVING, File, Store
from detext.storage.urls import admit, is_remote

_WILDCARD = re.compile(r"[*?[]")


def _store(path: str) -> Store:
    return RemoteStore(path) if is_remote(path) else LocalStore()


def seconds_between_polls(path: str) -> float:
    """Returns how long to wait between reads, or rewrites, of a small file on the store of `path`."""
    with explained("read", path):
        return RemoteStore(path).client.seconds_between_polls if is_remote(path) else 0.25


def upload(local_path: str, path: str) -> None:
    with explained("write", path), open(local_path, "rb") as content:
        RemoteStore(path).upload(content, path)


@contextlib.contextmanager
def explained(action: str, path: str) -> Iterator[None]:
    """Turns an error of the operating system into one that names the path."""
    try:
        yield
    except OSError as error:
        remedy = "Check the path." if isinstance(error, FileNotFoundError) else "Mend that and try again."
        raise DetextError(f"Cannot {action} {path}: {error.strerror or error}. {remedy}") from error


def join(folder: str, *names: str) -> str:
    return posixpath.join(folder, *names)


def stat(path: str) -> File | None:
    with explained("read", path):
        return _store(path).stat(path)


def exists(path: str) -> bool:
    return stat(path) is not None


def is_file(path: str) -> bool:
    found = stat(path)
    return found is not None and not found.is_folder


def children(folder: str) -> list[File]:
    """Returns the files and folders directly in `folder`, sorted; none if it does not exist."""
    with explained("list", folder):
        return sorted(_store(folder).children(folder))


def walk(folder: str) -> Iterator[File]:
    """Yields every file below `folder`, at any depth."""
    for child in children(folder):
        if child.is_folder:
            yield from walk(child.path)
        else:
            yield child


def open_read(path: str) -> BinaryIO:
    with explained("read", path):
        return _store(path).open_read(path)


def read_bytes(path: str) -> bytes:
    with open_read(path) as stream, explained("read", path):
        return stream.read()


@contextlib.contextmanager
def writing(path: str) -> Iterator[BinaryIO]:
    """Opens a file for writing. It appears at `path` whole, or not at all."""
    with explained("write", path), _store(path).writing(path) as stream:
        yield stream


def write_bytes(path: str, content: bytes) -> None:
    with writing(path) as stream:
        stream.write(content)


def remove(path: str) -> None:
    """Removes a file, or a folder with its content, if it is there."""
    with explained("remove", path):
        _store(path).remove(path)


def expand(paths: str, flag: str) -> list[File]:
    """Returns the data files in a comma-separated mix of files, globs and folders, each once."""
    paths = admit(paths)
    parts = (
        [paths]
        if "," not in paths or (not is_remote(paths) and exists(paths))
        else [part.strip() for part in paths.split(",") if part.strip()]
    )
    files: list[File] = []
    tables = LakeTables(_store)
    for part in parts or [paths]:
        matches = _matches(os.path.expanduser(part))
        if not matches:
            raise DetextError(f"--{flag}: there is no file at {part}. Check the path.")
        _check_is_whole(matches[0], flag)
        found = [file for match in matches for file in _data_files(match, tables)]
        if not found:
            raise DetextError(f"--{flag}: the folder {part} holds no data file. Check the path.")
        with explained("read", part):
            files += tables.live(found)
    if not files:
        raise DetextError(
            f"--{flag}: {paths} is in a Delta Lake table, and holds none of its current rows. Check the path."
        )
    for file in files:
        if file.is_stream:
            raise DetextError(f"--{flag}: {file.path} is a pipe, and data is read twice. Save it as a file.")
    return list(dict.fromkeys(files))


def _check_is_whole(file: File, flag: str) -> None:
    """Refuses part of what a command was killed in writing. Its shards are at most two levels down."""
    folder = file.path.rstrip("/") if file.is_folder else os.path.dirname(file.path)
    for place in filter(_is_being_filled, (folder, os.path.dirname(folder))):
        raise DetextError(f"--{flag}: {place} is only partly written. Run the command that writes it again.")


def _is_being_filled(folder: str) -> bool:
    try:
        return not folder.endswith(":") and exists(join(folder, MOVING))  # Nothing is above a bucket.
    except DetextError:  # One may not be allowed to look there.
        return False


def _is_data(file: File) -> bool:
    # Hadoop and Spark leave _SUCCESS and .crc files beside their output.
    return not file.name.startswith((".", "_")) and not file.name.endswith(".crc")


def _data_files(file: File, tables: LakeTables) -> list[File]:
    if not file.is_folder:
        return [file]
    tables.note(file.path, listed := children(file.path))
    return [found for child in filter(_is_data, listed) for found in _data_files(child, tables)]


def _matches(pattern: str) -> list[File]:
    found = stat(pattern)
    if found or not _WILDCARD.search(pattern):
        return [found] if found else []
    parent, name = (posixpath if is_remote(pattern) else os.path).split(pattern.rstrip("/"))
    folders = [match.path for match in _matches(parent)] if _WILDCARD.search(parent) else [parent]
    entries = (entry for folder in folders for entry in children(folder))
    return [entry for entry in entries if fnmatch.fnmatchcase(entry.name, name) and _is_data(entry)]
