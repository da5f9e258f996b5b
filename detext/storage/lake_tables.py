"""Keeps out the files that a Delta Lake, Iceberg or Hudi table has replaced, but leaves in its folder."""

import contextlib
import functools
import os
import posixpath
from collections.abc import Callable
from typing import NamedTuple

from detext.errors import DetextError
from detext.storage import delta_log
from detext.storage.store import File, Store
from detext.storage.urls import Url, is_remote


class _Table(NamedTuple):
    root: str
    live: set[str]  # Paths below the root.


class LakeTables:
    """The tables that some files lie in, at any depth. It looks at each folder once."""

    def __init__(self, store_of: Callable[[str], Store]) -> None:
        self._store_of = store_of
        self._names: dict[str, set[str]] = {}
        self._table_of = functools.cache(self._find_table)

    def note(self, folder: str, children: list[File]) -> None:
        """Takes a listing that was made anyway, which spares a remote store three questions a partition."""
        self._names[_real(folder)] = {child.name for child in children}

    def live(self, files: list[File]) -> list[File]:
        """Returns the files without those that their table no longer has. Raises if that cannot be told."""
        # These tables hold Parquet, or else formats that are refused anyway.
        has_parquet = any(file.name.endswith(".parquet") for file in files)
        return list(filter(self._is_live, files)) if has_parquet else files

    def _is_live(self, file: File) -> bool:
        folder, name = os.path.split(file.path)
        table = self._table_of(folder := _real(folder))
        return not table or posixpath.join(folder, name)[len(table.root) :].lstrip("/") in table.live

    def _find_table(self, folder: str) -> _Table | None:
        if self._has(folder, delta_log.LOG):
            return self._checked(_Table(folder, delta_log.live_files(self._store_of(folder), folder)))
        if kind := "a Hudi" if self._has(folder, ".hoodie") else "an Iceberg" * self._is_iceberg(folder):
            raise DetextError(
                f"{folder} is {kind} table, whose files hold old and deleted rows too. {delta_log.REMEDY}"
            )
        is_top = not Url.of(folder).key if is_remote(folder) else posixpath.dirname(folder) == folder
        return None if is_top else self._table_of(posixpath.dirname(folder))

    def _checked(self, table: _Table) -> _Table:
        """Refuses a partial copy, and a table that was written to since it was listed."""
        for path in table.live:
            folder, name = posixpath.split(posixpath.join(table.root, path))
            if (folder in self._names or table.root in self._names) and name not in self._names.get(
                folder, ()
            ):
                raise DetextError(
                    f"The Delta Lake table {table.root} lacks its file {path}. "
                    "Copy all of it or, if it is being written, try again."
                )
        return table

    def _is_iceberg(self, folder: str) -> bool:
        with contextlib.suppress(OSError):
            if self._has(folder, "metadata"):
                files = self._store_of(folder).children(posixpath.join(folder, "metadata"))
                return any(".metadata.json" in file.name for file in files)
        return False

    def _has(self, folder: str, name: str) -> bool:
        if folder in self._names:
            return name in self._names[folder]
        try:
            return self._store_of(folder).stat(posixpath.join(folder, name)) is not None
        except OSError:  # A user may be allowed to read a folder, and not those above it.
            return False


def _real(folder: str) -> str:
    """Returns the one spelling of a folder from which those above it follow."""
    return folder.rstrip("/") if is_remote(folder) else os.path.realpath(folder).replace(os.sep, "/")
