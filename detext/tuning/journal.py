"""Optuna's journal file, made to outlast a write that a kill or a full disk cuts short."""

import os
from typing import Any

from optuna.storages.journal import JournalFileBackend, JournalFileOpenLock

from detext import storage
from detext.tuning.locks import awaited

_RECORD_START = b'{"op_code":'


class Journal(JournalFileBackend):
    """Drops half a record before the next is appended, since the two would make one unreadable line."""

    def __init__(self, path: str, lock_path: str) -> None:
        super().__init__(path, _NoLock(path))
        self._path, self._lock_path = path, lock_path
        with awaited(lock_path):
            self._drop_half_records()

    def append_logs(self, logs: list[dict[str, Any]]) -> None:
        with awaited(self._lock_path), storage.explained("write", self._path):
            if self._is_cut_short():
                self._drop_half_records()
            super().append_logs(logs)

    def _is_cut_short(self) -> bool:
        with open(self._path, "rb") as file:
            file.seek(max(file.seek(0, os.SEEK_END) - 1, 0))
            return file.read() not in (b"", b"\n")

    def _drop_half_records(self) -> None:
        """Removes an unfinished last line, and the halves to which an earlier release appended a record."""
        stored = storage.read_bytes(self._path)
        lines = stored.split(b"\n")[:-1]
        whole = b"".join(line[max(line.rfind(_RECORD_START), 0) :] + b"\n" for line in lines)
        if whole != stored:
            storage.write_bytes(self._path, whole)


class _NoLock(JournalFileOpenLock):
    """Stands in for Optuna's own lock, which outlasts a process that is killed while it writes."""

    def acquire(self) -> bool:
        return True

    def release(self) -> None:
        pass
