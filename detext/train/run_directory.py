"""The layout of `out_dir`, and the rule that only what a run wrote is ever deleted."""

import contextlib
import importlib.metadata
import json
import platform
import re
from collections.abc import Iterator
from typing import Any

from detext import storage
from detext.errors import DetextError
from detext.migrations import stamped
from detext.runtime import yarn_application
from detext.train.checkpoints import CheckpointManager
from detext.version import VERSION

HEARTBEATS = ".detext"
METRICS, REPORT, EVIDENCE = "metrics.json", "report.html", "evidence.json.gz"
TEACHER_SCORES = "checkpoints/teacher.safetensors"

_OUR_FILES = re.compile(
    r"""( hparams | metrics\.json | logging\.txt | eval_log\.txt | report\.html | evidence\.json\.gz
        | checkpoints/(model\.json | teacher\.safetensors)
        | summaries/train/plugins/profile/[\w-]+/[^/]+\.xplane\.pb
        | checkpoints/(step|best)-\d+ (\.partial|\.spare)? / (weights\.safetensors | manifest\.json)
        | summaries/(train|eval|test)/events\.out\.tfevents\.[\d.]+detext
        | export (\.partial|\.spare)? / ( saved_model\.pb(\.tmp\w+)? | fingerprint\.pb | manifest\.json
                                          | variables/variables[._].+
                                          | assets\.extra/(model\.json | tf_serving_warmup_requests) )
        ) (\.partial | \._COPYING_)?""",
    re.VERBOSE,
)
_RESULTS = (METRICS, REPORT, EVIDENCE)
# In the order of their removal. Once model.json is gone, no run can be resumed from the rest.
_CLEARED = (
    *_RESULTS,
    *("checkpoints/model.json", "checkpoints", "summaries", "logging.txt", "eval_log.txt"),
    *("export.spare", "export.partial", "export"),
)
_UNFINISHED_HPARAMS = ("hparams.partial", "hparams._COPYING_")
_LEFT_BY_OTHERS = (".DS_Store", "Thumbs.db")


class RunDirectory:
    """A run's `out_dir`: the paths in it, its checkpoints, and the checks that protect other files."""

    def __init__(self, path: str, keep_checkpoints: int = 0) -> None:
        self.path = path
        self.export = self.join("export")
        self.model_json = self.join("checkpoints", "model.json")
        self.checkpoints = CheckpointManager(self.join("checkpoints"), "step", keep_checkpoints)
        self.best = CheckpointManager(self.join("checkpoints"), "best", keep=1)

    def join(self, *names: str) -> str:
        return storage.join(self.path, *names)

    def check_is_ours(self, will_clear: bool) -> None:
        """Refuses a folder that is not a run. One that is to be cleared must hold nothing else."""
        if storage.is_file(self.path):
            raise DetextError(f"--out_dir {self.path} is a file. Name a new or empty folder.")
        entries = [
            entry for entry in storage.children(self.path) if entry.name not in (HEARTBEATS, *_LEFT_BY_OTHERS)
        ]
        foreign = next((entry.name for entry in entries if entry.name not in _UNFINISHED_HPARAMS), None)
        if foreign and self.hparams():
            foreign = self._first_foreign(entries) if will_clear else None
        if foreign:
            raise DetextError(
                f"--out_dir {self.path} holds {foreign}, which is not part of a run of this DeText. "
                "Nothing was touched. Name a new or empty folder, or move that away."
            )

    @contextlib.contextmanager
    def claimed(self, title: str) -> Iterator[None]:
        """Holds the lock of the task `title`, so that a second run is refused while this one is alive."""
        with contextlib.ExitStack() as stack:
            try:
                stack.enter_context(storage.lock(self.join(HEARTBEATS, f"{title}.lock")))
            except storage.Locked:
                raise DetextError(
                    f"Another run is alive in --out_dir {self.path}. Stop it, or name another folder."
                ) from None
            yield

    def clear(self) -> None:
        """Removes an earlier run, except `hparams`, which marks the folder as a run until it is replaced."""
        self.check_is_ours(will_clear=True)
        for name in _CLEARED:
            storage.remove(self.join(name))

    def remove_results(self) -> None:
        """Removes metrics.json, the report and its evidence."""
        for name in _RESULTS:
            storage.remove(self.join(name))

    def write_hparams(self, flags: dict[str, Any]) -> None:
        """Writes `hparams`: the flags, the libraries' versions, and the YARN application if there is one."""
        import tensorflow as tf  # Its distribution has several names.

        libraries = {name: importlib.metadata.version(name) for name in ("tensorflow-text", "keras", "numpy")}
        versions = {
            "detext": VERSION,
            "python": platform.python_version(),
            "tensorflow": tf.__version__,
            **libraries,
        }
        job = {"yarn_application": yarn_application()} if yarn_application() else {}
        self.write_json("hparams", stamped({"versions": versions, **job, **flags}))

    def is_from_this_application(self) -> bool:
        """Whether an earlier attempt of this YARN application began the run. Its work must not be cleared."""
        return bool(yarn_application()) and self.hparams().get("yarn_application") == yarn_application()

    def write_json(self, name: str, content: dict[str, Any]) -> None:
        storage.write_bytes(self.join(name), json.dumps(content, indent=2, allow_nan=False).encode() + b"\n")

    def hparams(self) -> dict[str, Any]:
        """Returns the content of `hparams`, or {} unless a run of this DeText wrote it."""
        path = self.join("hparams")
        try:
            stored = json.loads(storage.read_bytes(path)) if storage.is_file(path) else {}
            return dict(stored) if "detext" in stored["versions"] else {}
        except (ValueError, KeyError, TypeError):
            return {}

    def _first_foreign(self, entries: list[storage.File]) -> str | None:
        """Returns the name of the first file or folder that a run would not have written, or None."""
        for entry in entries:
            if entry.is_folder and entry.name not in _CLEARED:
                return entry.name
            for file in storage.walk(entry.path) if entry.is_folder else [entry]:
                name = entry.name + file.path.removeprefix(entry.path)
                if not _OUR_FILES.fullmatch(name) and file.name not in _LEFT_BY_OTHERS:
                    return name
        return None
