"""Numbered checkpoints in `checkpoints/`: step-N to resume from, and best-N to export."""

import os
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from detext import storage
from detext.console import log
from detext.migrations import upgrade

if TYPE_CHECKING:
    from detext.spec.weights import Weights

WEIGHTS = "weights.safetensors"


class Checkpoint(NamedTuple):
    """The weights at one step, with the metadata that is stored beside them."""

    step: int
    weights: "Weights"
    metadata: dict[str, Any]


class CheckpointManager:
    """Saves and loads the checkpoints named `kind`-N in a folder, and removes the old ones."""

    def __init__(self, folder: str, kind: str, keep: int) -> None:
        """`keep` is how many checkpoints to keep; 0 keeps all."""
        self._folder, self._kind, self._keep = folder, kind, keep

    def steps(self) -> list[int]:
        """Returns the steps that have a finished checkpoint, in ascending order."""
        names = (re.fullmatch(rf"{self._kind}-(\d+)", entry.name) for entry in storage.children(self._folder))
        steps = sorted(int(name[1]) for name in names if name)
        # A remote folder is listed as soon as it has one file. A local one appears only when complete.
        is_remote = storage.is_remote(self._folder)
        return [step for step in steps if not is_remote or storage.is_bundle(self._path(step))]

    def save(self, checkpoint: Checkpoint) -> None:
        import safetensors.numpy  # It imports NumPy, which is too slow for --help.

        with storage.publish(self._path(checkpoint.step), checkpoint.metadata) as folder:
            Path(folder, WEIGHTS).write_bytes(safetensors.numpy.save(checkpoint.weights))
        self._tidy(checkpoint.step)

    def load(self, step: int) -> Checkpoint:
        import safetensors.numpy

        with storage.fetch(self._path(step)) as (folder, metadata):
            weights = safetensors.numpy.load(storage.read_bytes(os.path.join(folder, WEIGHTS)))
        return Checkpoint(
            step, upgrade("weights", weights, self._path(step), metadata["format_version"]), metadata
        )

    def newest(self) -> Checkpoint | None:
        """Returns the newest checkpoint that is not damaged, or None."""
        for step in reversed(self.steps()):
            try:
                return self.load(step)
            except storage.DamagedBundle as error:
                log.warning(f"{error} Falling back on what was saved before it.")
        return None

    def _path(self, step: int) -> str:
        return storage.join(self._folder, f"{self._kind}-{step}")

    def _tidy(self, newest: int) -> None:
        """Removes old checkpoints, and what a crash left: unfinished ones, and damaged ones past `newest`."""
        kept = {self._path(step) for step in [s for s in self.steps() if s <= newest][-self._keep :]}
        for entry in storage.children(self._folder):
            if re.fullmatch(rf"{self._kind}-\d+(\.\w+)?", entry.name) and entry.path not in kept:
                storage.remove(entry.path)
