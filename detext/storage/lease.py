"""A lock on a remote store, which has no locks of its own and may be slow or out of reach.

The holder keeps rewriting the lease file. A file that stays the same for longer than any outage that its
holder would outlast was left by a dead run, and can be taken over. The holder may only have been frozen,
so it writes nothing to the folder unless it has confirmed the lease a moment ago.
"""

import contextlib
import json
import math
import os
import socket
import threading
import time
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from detext.console import log
from detext.errors import DetextError
from detext.runtime import yarn_application
from detext.storage import files, remote, retries
from detext.storage.shapes import NUMBER, has_shape
from detext.storage.store import Locked

# Nobody takes a lease over before the first number of polls, so a confirmation is good for the second.
_POLLS_TO_EXPIRE, _POLLS_TO_TRUST = 6, 4
_SHAPE = {"token": str, "machine": str, "process": int, "job": str, "patience": NUMBER}


class Lease:
    """This process's claim to `folder`, recorded in the file at `path`."""

    def __init__(self, path: str, folder: str) -> None:
        self._path, self._folder = path, folder
        self._poll = files.seconds_between_polls(path)
        self._token = uuid.uuid4().hex
        self._replaced: str | None = None  # The token of the holder that this one took over from.
        self._confirmed_at = -math.inf  # By the wall clock, which goes on while a laptop sleeps.
        self._loss = ""
        self._renewing = threading.Lock()
        self._is_released = threading.Event()

    @contextlib.contextmanager
    def held(self) -> Iterator[None]:
        """Holds the lease within the block. Once it is lost, each write to the folder raises."""
        if (seen := self._read()) and not _has_ended_here(_holder(seen)):
            self._outwait(seen)
        self._write()
        if _holder(self._read()).get("token") != self._token:
            raise Locked(self._path)
        renewer = threading.Thread(target=self._renew_regularly, daemon=True)
        renewer.start()
        try:
            with remote.guarding(self._guard):
                yield
        finally:
            self._is_released.set()
            renewer.join()
            with contextlib.suppress(DetextError):
                self._confirm(_POLLS_TO_TRUST * self._poll)
                files.remove(self._path)

    def _outwait(self, seen: bytes) -> None:
        """Returns once the holder of the lease `seen` has left or is dismissed. Raises if it is alive."""
        holder = _holder(seen)
        if self._is_released_within(_POLLS_TO_EXPIRE * self._poll, seen) or not holder:
            return
        # TonY ends one attempt before it starts the next.
        if not (holder["job"] and holder["job"] == yarn_application()):
            log.warning(
                f"Waiting up to {holder['patience']:.0f} s, in case the run that holds {self._path} is only "
                "cut off from the store. If you know that it has ended, remove that file."
            )
            if self._is_released_within(holder["patience"], seen):
                return
        # The holder writes and then looks for this file, and we do the reverse. So one sees the other.
        files.write_bytes(self._dismissal(holder["token"]), b"")
        if self._read() not in (seen, None):
            raise Locked(self._path)
        self._replaced = holder["token"]

    def _is_released_within(self, seconds: float, seen: bytes) -> bool:
        """Watches the lease file, and raises if it is renewed."""
        deadline = time.monotonic() + seconds
        content: bytes | None = seen
        while time.monotonic() < deadline:
            time.sleep(self._poll)
            before, content = content, self._read()
            if content not in (seen, None):
                raise Locked(self._path)
            if not (before or content):  # Once is not enough: the hdfs command removes what it replaces.
                return True
        return False

    def _guard(self, path: str) -> None:
        if path.startswith(files.join(self._folder, "")) and not path.startswith(self._path):
            self._confirm(_POLLS_TO_TRUST * self._poll)

    def _renew_regularly(self) -> None:
        with contextlib.suppress(DetextError):  # The next write raises it.
            while not self._is_released.wait(self._poll):
                self._confirm(0)

    def _confirm(self, trusted_seconds: float) -> None:
        """Raises if the lease is lost. It renews the lease, unless that was done in `trusted_seconds`."""

        def is_due() -> bool:
            return not self._loss and not 0 <= time.time() - self._confirmed_at < trusted_seconds

        if is_due():
            with self._renewing:
                if is_due():
                    self._loss = self._renew()
        if self._loss:
            raise DetextError(f"This run has lost its lease on {self._folder}, and stops. {self._loss}")

    def _renew(self) -> str:
        """Rewrites the lease file. Returns why the lease is lost, or "" if it is not."""
        taken = "Another run has taken that folder over, or it was removed. Name another --out_dir."
        try:
            if _holder(self._read()).get("token", "") not in (self._token, self._replaced):
                return taken
            began = time.time()
            self._write()
            # After a gap, this write may have come late, and covered that of a new holder.
            is_late = time.time() - self._confirmed_at > _POLLS_TO_TRUST * self._poll
            if is_late and files.exists(self._dismissal(self._token)):
                return taken
        except DetextError as error:
            return str(error)
        self._confirmed_at = began
        return ""

    def _read(self) -> bytes | None:
        try:
            return files.read_bytes(self._path)
        except DetextError as error:
            if isinstance(error.__cause__, FileNotFoundError):
                return None
            raise

    def _write(self) -> None:
        """Writes who holds the lease. No finished run leaves it behind, so it has no format version."""
        holder = {"token": self._token, "machine": _machine(), "process": os.getpid()}
        terms = {"job": yarn_application(), "patience": retries.longest_delay(), "nonce": uuid.uuid4().hex}
        files.write_bytes(self._path, json.dumps(holder | terms).encode())

    def _dismissal(self, token: str) -> str:
        return f"{self._path}.lost-by-{token}"


def _holder(content: bytes | None) -> dict[str, Any]:
    """Returns what a lease file says of its holder. That of an earlier release says nothing."""
    with contextlib.suppress(ValueError):
        stored = json.loads(content or b"")
        if has_shape(stored, _SHAPE) and stored["token"].isalnum():
            return dict(stored)
    return {}


def _has_ended_here(holder: dict[str, Any]) -> bool:
    """Whether the holder was a process of this machine, and is gone. Then there is nothing to wait for."""
    if holder.get("machine") != _machine() or os.name != "posix":  # On Windows, signal 0 is Ctrl-C.
        return False
    try:
        os.kill(holder["process"], 0)
        return "(zombie)" in Path(f"/proc/{holder['process']}/status").read_text()
    except OSError as error:
        return isinstance(error, ProcessLookupError)


def _machine() -> str:
    """Names the space of this process's id. Containers and cloned machines may share a host name."""
    names = [socket.gethostname()]
    with contextlib.suppress(OSError):  # Only Linux has these.
        names += [os.readlink("/proc/self/ns/pid"), Path("/proc/sys/kernel/random/boot_id").read_text()]
    return " ".join(names).strip()
