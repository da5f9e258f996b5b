"""Numbered checkpoints in `checkpoints/`: step-N to resume from, best-N to export, and table-0 under both."""

import contextlib
import os
import re
from typing import TYPE_CHECKING, Any, NamedTuple

from detext import storage
from detext.console import log
from detext.migrations import upgrade

if TYPE_CHECKING:
    from detext.spec.weights import Weights

WEIGHTS = "weights.safetensors"
_MANIFEST = {"files": {WEIGHTS: int}, "lists": int, "lists_per_second": storage.NUMBER}


class Checkpoint(NamedTuple):
    """The weights at one step, with the metadata that is stored beside them."""

    step: int
    weights: "Weights"
    metadata: dict[str, Any]


def write_arrays(path: str, arrays: "Weights") -> None:
    """Writes a local safetensors file, without a copy of the arrays in memory."""
    import numpy as np  # It is too slow to import for --help.
    import safetensors.numpy

    try:
        safetensors.numpy.save_file({name: np.ascontiguousarray(one) for name, one in arrays.items()}, path)
    except safetensors.SafetensorError as error:
        raise OSError(str(error)) from error
    # The library lets only the owner read it, and others may share the run. Not every file system has modes.
    with contextlib.suppress(OSError):
        os.chmod(path, os.stat(os.path.dirname(path)).st_mode & 0o666)


class StartingTable:
    """A run's large word table as it began, which spares its checkpoints most rows. See `word_table`."""

    def __init__(self, folder: str) -> None:
        self._stored = CheckpointManager(folder, "table", keep=1)
        self._start: Weights | None = None

    def keep(self, weights: "Weights") -> None:
        """Stores the table among a new run's weights, if it is large."""
        from detext.train.run_directory import word_table  # Like safetensors, it imports NumPy.

        self._start = word_table.large_table(weights)
        if self._start:
            self._stored.save(Checkpoint(0, self._start, {}))

    def reduced(self, weights: "Weights") -> "Weights":
        from detext.train.run_directory import word_table

        return word_table.reduced(weights, self._loaded()) if self._exists else weights

    def restored(self, weights: "Weights") -> "Weights":
        from detext.train.run_directory import word_table

        return word_table.restored(weights, self._loaded()) if word_table.is_reduced(weights) else weights

    @property
    def _exists(self) -> bool:
        return bool(self._stored.steps() if self._start is None else self._start)

    def _loaded(self) -> "Weights":
        self._start = self._start or self._stored.load(0).weights
        return self._start


class CheckpointManager:
    """Saves and loads the checkpoints named `kind`-N in a folder, and removes the old ones."""

    def __init__(self, folder: str, kind: str, keep: int, table: StartingTable | None = None) -> None:
        """`keep` is how many checkpoints to keep; 0 keeps all."""
        self._folder, self._kind, self._keep, self._table = folder, kind, keep, table

    def steps(self) -> list[int]:
        """Returns the steps that have a finished checkpoint, in ascending order."""
        names = (
            re.fullmatch(rf"{self._kind}-(0|[1-9]\d*)", one.name) for one in storage.children(self._folder)
        )
        return sorted(int(name[1]) for name in names if name and self._is_written(int(name[1])))

    def save(self, checkpoint: Checkpoint) -> None:
        weights = self._table.reduced(checkpoint.weights) if self._table else checkpoint.weights
        with storage.publish(self._path(checkpoint.step), checkpoint.metadata) as folder:
            write_arrays(os.path.join(folder, WEIGHTS), weights)
        self._tidy(checkpoint.step)

    def load(self, step: int) -> Checkpoint:
        import safetensors.numpy

        with storage.fetch(self._path(step)) as (folder, metadata):
            if not storage.has_shape({"lists": 0, "lists_per_second": 0} | metadata, _MANIFEST):
                raise storage.DamagedBundle(
                    f"{self._path(step)} is damaged: its manifest is not a checkpoint's."
                )
            weights = safetensors.numpy.load(storage.read_bytes(os.path.join(folder, WEIGHTS)))
        weights = self._table.restored(weights) if self._table else weights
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

    def _is_written(self, step: int) -> bool:
        """Whether the step's folder holds a checkpoint, sound or not, rather than only someone's notes."""
        path = self._path(step)
        # A remote folder is listed as soon as it has one file. A local one appears only when complete.
        return storage.is_bundle(path) or (
            not storage.is_remote(path) and storage.exists(storage.join(path, WEIGHTS))
        )

    def _tidy(self, newest: int) -> None:
        """Removes old checkpoints, and what a crash left: unfinished ones, and damaged ones past `newest`."""
        kept = {self._path(step) for step in [s for s in self.steps() if s <= newest][-self._keep :]}
        for entry in storage.children(self._folder):
            is_ours = entry.is_folder and re.fullmatch(
                rf"{self._kind}-(0|[1-9]\d*)(\.partial|\.spare)?", entry.name
            )
            if is_ours and entry.path not in kept:
                storage.withdraw(entry.path, [WEIGHTS])
