"""The heartbeats through which a run's tasks signal each other: files in a hidden folder of `out_dir`.

It is the one channel that every task has, since the evaluator is outside TensorFlow's cluster.
"""

import json
import uuid
from dataclasses import dataclass, field
from typing import Any

from detext import storage
from detext.errors import DetextError


@dataclass
class Heartbeat:
    """A task's state, which it writes again and again. No later run reads it, so it is no stored format."""

    # New in each process. A task trusts only a heartbeat that acknowledges its own token, which one that
    # an earlier run left cannot.
    token: str = field(default_factory=lambda: uuid.uuid4().hex)
    acknowledged: list[str] = field(default_factory=list)
    count: int = 0  # Grows with each write.
    is_busy: bool = False  # With work of its own, for which the others must wait however long it takes.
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
        """Returns None for a heartbeat that is missing or unreadable, which the caller takes as silence."""
        try:
            return Heartbeat(**json.loads(storage.read_bytes(self._path(name))))
        except (DetextError, ValueError, TypeError):
            return None

    def _path(self, name: str) -> str:
        return storage.join(self._folder, f"{name}.json")
