"""The heartbeats through which a run's tasks signal each other: files in a hidden folder of `out_dir`.

It is the one channel that every task has, since the evaluator is outside TensorFlow's cluster.
"""

import json
import uuid
from dataclasses import dataclass, field
from typing import Any

from detext import storage
from detext.errors import DetextError

_SHAPE = {"token": str, "acknowledged": [str], "count": int, "notes": dict, "exit_status": (int, type(None))}


@dataclass
class Heartbeat:
    """A task's state, which it rewrites regularly. No later run reads it, so it has no format version."""

    # Random in each process. A task trusts only heartbeats that acknowledge its token, so it ignores those
    # that an earlier run left behind.
    token: str = field(default_factory=lambda: uuid.uuid4().hex)
    acknowledged: list[str] = field(default_factory=list)
    count: int = 0  # Grows with each write.
    is_busy: bool = False  # The task is doing work that the others must wait for, however long it takes.
    notes: dict[str, Any] = field(default_factory=dict)
    exit_status: int | None = None
    error_message: str = ""


class HeartbeatFolder:
    """Holds the latest heartbeat of each task, under the task's name."""

    def __init__(self, folder: str) -> None:
        self._folder = folder
        self.interval = storage.seconds_between_polls(folder)

    def post(self, name: str, heartbeat: Heartbeat) -> None:
        storage.write_bytes(self._path(name), json.dumps(vars(heartbeat)).encode())

    def read(self, name: str) -> Heartbeat | None:
        """Returns a task's heartbeat. None, if it is missing or unreadable, counts as silence."""
        try:
            stored = json.loads(storage.read_bytes(self._path(name)))
            return Heartbeat(**stored) if storage.has_shape(stored, _SHAPE) else None
        except (DetextError, ValueError, TypeError):
            return None

    def _path(self, name: str) -> str:
        return storage.join(self._folder, f"{name}.json")
