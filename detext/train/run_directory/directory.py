"""The layout of `out_dir`, and the rule that only what a run wrote is ever deleted.

A finished model and its results stay in place until the next model is whole. Meanwhile the training has
the rest of the folder, so the record of how that model was made is kept aside.
"""

import contextlib
import importlib.metadata
import json
import os
import platform
import posixpath
import re
import shutil
from collections.abc import Iterator
from typing import Any

from detext import storage
from detext.errors import DetextError
from detext.migrations import stamped
from detext.runtime import yarn_application
from detext.train.run_directory.checkpoints import CheckpointManager, StartingTable
from detext.version import VERSION

HEARTBEATS = ".detext"
METRICS, REPORT, EVIDENCE = "metrics.json", "report.html", "evidence.json.gz"
TEACHER_SCORES = "checkpoints/teacher.safetensors"
TUNING, STUDY = "tuning", "study.jsonl"

_OUR_FILES = re.compile(
    r"""( hparams | metrics\.json | logging\.txt | eval_log\.txt | report\.html | evidence\.json\.gz
        | checkpoints/(model\.json | teacher\.safetensors)
        | summaries/train/plugins/profile/[\w-]+/[^/]+\.xplane\.pb
        | checkpoints/(step|best|table)-\d+ (\.spare)? / (weights\.safetensors | manifest\.json)
        | checkpoints/fold-\d+ (\.spare)? / ((weights|scores)\.safetensors | (manifest|model)\.json)
        | tuning/(study\.jsonl | trials\.csv | command\.sh | report\.html)
        | summaries/(train|eval|test)/events\.out\.tfevents\.[\d.]+detext
        | (export | checkpoints/(step|best|table|fold)-\d+) \.partial / .+  # Libraries name files here.
        | export (\.spare)? / ( (saved_model|fingerprint)\.pb | manifest\.json
                               | variables/variables\.(index | data-\d+-of-\d+)
                               | assets\.extra/( (model|tokenizer|prefixes)\.json
                                               | tf_serving_warmup_requests ) )
        ) ((\.detext)?\.partial | \._COPYING_)?""",
    re.VERBOSE,
)
# The run's folders. Another's file in the place of one would be destroyed, or stop a resumed run.
_IN_THE_WAY = re.compile(
    r"(export|checkpoints/(step|best|table|fold)-\d+)(\.partial|\.spare)?|checkpoints|summaries"
)
_DEEPEST_FILE = 6  # A profiler's trace is this many names below out_dir.
_CLEARING = f"{HEARTBEATS}/clearing"  # Exists while an earlier run is being removed.
_ASIDE = f"{HEARTBEATS}/earlier"  # The finished model's record, while a training is under way.
_OUTGOING = f"{_ASIDE}/outgoing"  # Exists if that training began anew, and so owes the model nothing.
_RESULTS = (METRICS, REPORT, EVIDENCE)
_FINISHED = (*_RESULTS, "export.spare", "export")
_WORK = ("checkpoints", "summaries", "logging.txt", "eval_log.txt", "export.partial")
_ONLY_FOR_TRAINING = re.compile(r"checkpoints/(step|best|table)-|summaries/train/plugins/|.*\.partial")
_UNFINISHED_HPARAMS = ("hparams.partial", "hparams.detext.partial", "hparams._COPYING_")
_LEFT_BY_OTHERS = (".DS_Store", "Thumbs.db")


class RunDirectory:
    """A run's `out_dir`: the paths in it, its checkpoints, and the checks that protect other files."""

    def __init__(self, path: str, keep_checkpoints: int = 0) -> None:
        self.path = path
        self.export = self.join("export")
        self.model_json = self.join("checkpoints", "model.json")
        self.table = StartingTable(self.join("checkpoints"))
        self.checkpoints = CheckpointManager(self.join("checkpoints"), "step", keep_checkpoints, self.table)
        self.best = CheckpointManager(self.join("checkpoints"), "best", 1, self.table)

    def join(self, *names: str) -> str:
        return storage.join(self.path, *names)

    def check_is_ours(self, will_clear: bool) -> None:
        """Refuses a folder that is not a run. One that is to be cleared must hold nothing else."""
        if storage.is_file(self.path):
            raise DetextError(f"--out_dir {self.path} is a file. Name a new or empty folder.")
        spared = (HEARTBEATS, *_LEFT_BY_OTHERS, *[TUNING] * self._has_search())
        entries = [entry for entry in storage.children(self.path) if entry.name not in spared]
        foreign = next((entry.name for entry in entries if entry.name not in _UNFINISHED_HPARAMS), None)
        if foreign and self.hparams():
            foreign = self._first_foreign(entries) if will_clear else self._first_in_the_way()
        if foreign:
            raise DetextError(
                f"--out_dir {self.path} holds {foreign}, which is not part of a run of this DeText. "
                "Nothing was touched. Name a new or empty folder, or move that away."
            )

    def has_finished(self) -> bool:
        """Whether the latest training has written its results."""
        return storage.exists(self.join(METRICS)) and not self._has_record_aside()

    def owns_export(self) -> bool:
        """Whether an export, if there is one, has come from the latest training."""
        return not storage.exists(self.join(_OUTGOING))

    def as_finished(self) -> "RunDirectory":
        """Returns the run as it was when its export and results were written, for reading."""
        return _EarlierRun(self.path) if self._has_record_aside() else self

    def check_is_apart(self, model_dir: str, flag: str) -> None:
        """Refuses a model that is this run's own, since a new run would replace it."""
        if os.path.realpath(model_dir) in map(os.path.realpath, (self.path, self.export)):
            raise DetextError(
                f"--{flag} is in --out_dir, which this run would replace. Name another --out_dir."
            )

    @contextlib.contextmanager
    def claimed(self, title: str) -> Iterator[None]:
        """Holds the lock of the task `title`, so that a second run is refused while this one is alive."""
        with contextlib.ExitStack() as stack:
            try:
                stack.enter_context(storage.lock(self.join(HEARTBEATS, f"{title}.lock"), self.path))
            except storage.Locked:
                raise DetextError(
                    f"Another run is alive in --out_dir {self.path}. Stop it, or name another folder."
                ) from None
            yield

    def check_has_no_model(self) -> None:
        """Refuses to start afresh, for lack of a checkpoint to resume from, over what a run has achieved."""
        has_export = storage.is_bundle(self.export) or storage.exists(self.join("export", "saved_model.pb"))
        signs = {
            "export": has_export and self.owns_export(),
            METRICS: storage.exists(self.join(METRICS)) and self.owns_export(),
            "checkpoints": self.checkpoints.steps() or self.best.steps(),
        }
        if kept := [name for name, is_there in signs.items() if is_there]:
            lost = "checkpoints/model.json" if self.checkpoints.steps() else "a checkpoints/step-N"
            raise DetextError(
                f"Cannot resume {self.path} without {lost}, and starting again would replace its {kept[0]}. "
                "Nothing was touched. Restore the checkpoints, name another --out_dir, or drop "
                "--resume_training to replace the run."
            )

    def is_half_cleared(self) -> bool:
        """Whether a new run was killed while it removed an earlier one, of which nothing is to be resumed."""
        return storage.exists(self.join(_CLEARING))

    def clear(self, spares_others: bool = False) -> None:
        """Removes an earlier run, except its finished model and `hparams`, which marks the folder as a run.

        A file that no run wrote is a reason to refuse or, with `spares_others`, is left where it is.
        """
        self.check_is_ours(will_clear=not spares_others)
        if not self.hparams():
            self.drop_earlier_record()  # It is hidden, and so outlasts `rm -r out_dir/*`.
            return
        storage.write_bytes(self.join(_CLEARING), b"")
        if has_model := storage.is_bundle(self.export):
            self.set_record_aside()
            storage.write_bytes(self.join(_OUTGOING), b"")
        else:
            self.drop_earlier_record()
        for name in _WORK if has_model else _WORK + _FINISHED:
            found = list(self._files_in(name))
            own = [file for file in found if self._is_ours(file)]
            for part in [name] if own == found else own:
                storage.remove(self.join(part))
        storage.remove(self.join(_CLEARING))

    def set_record_aside(self) -> None:
        """Copies what tells how the finished model was made, before a training overwrites it."""
        if self._has_record_aside() or not storage.exists(self.join(METRICS)):
            return
        found = (name for part in _WORK for name in self._files_in(part))
        record = [name for name in found if self._is_ours(name) and not _ONLY_FOR_TRAINING.match(name)]
        for name in [*record, "hparams"]:  # The last one tells that the copy is whole.
            with storage.open_read(self.join(name)) as file, storage.writing(self.join(_ASIDE, name)) as copy:
                shutil.copyfileobj(file, copy)

    def drop_earlier_record(self) -> None:
        storage.remove(self.join(_ASIDE))

    def remove_results(self) -> None:
        """Removes metrics.json, the report and its evidence."""
        for name in filter(self._is_ours, _RESULTS):
            storage.remove(self.join(name))

    def has_foreign_report(self) -> bool:
        """Whether report.html is someone's own page. People write such files, unlike a run's others."""
        from detext.report.page import is_report  # Too slow to import for --help.

        found = storage.stat(self.join(REPORT))
        return bool(found and (found.is_folder or (found.size and not is_report(found.path))))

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
        except ValueError:
            return {}
        return dict(stored) if storage.has_shape(stored, {"versions": {"detext": str}}) else {}

    def commands(self) -> str:
        """Returns the commands that have made the run, one on each line."""
        stored = self.hparams().get("command")
        return stored if isinstance(stored, str) else ""

    def _has_record_aside(self) -> bool:
        return storage.exists(self.join(_ASIDE, "hparams"))

    def _has_search(self) -> bool:
        """Whether `tuning` is a search's, which outlasts the runs in its folder. It may have only begun."""
        path = self.join(TUNING)
        return storage.is_file(self.join(TUNING, STUDY)) or not (
            storage.is_file(path) or storage.children(path)
        )

    def _first_foreign(self, entries: list[storage.File]) -> str | None:
        """Returns the name of the first file or folder that a run would not have written, or None."""
        for entry in entries:
            if entry.is_folder and entry.name not in _WORK + _FINISHED:
                return entry.name
            for name in self._files_in(entry.name):
                if not self._is_ours(name):
                    return name
        return None

    def _first_in_the_way(self) -> str | None:
        """Returns the name of the first file that a run would not have written and cannot spare, or None."""
        found = {one.name: one for one in storage.children(self.path)}
        found |= {f"checkpoints/{one.name}": one for one in storage.children(self.join("checkpoints"))}
        for name, entry in found.items():
            if _IN_THE_WAY.fullmatch(name) and not entry.is_folder:
                return name
        return None

    def _files_in(self, name: str) -> Iterator[str]:
        """Yields the names of the files below the folder `name`, or that name itself if it is a file's."""
        path = self.join(name)
        if storage.is_file(path):
            yield name
        else:
            yield from (name + file.path.removeprefix(path) for file in storage.walk(path))

    def _is_ours(self, name: str) -> bool:
        if name == REPORT:
            return not self.has_foreign_report()
        return bool(_OUR_FILES.fullmatch(name)) or posixpath.basename(name) in _LEFT_BY_OTHERS


class _EarlierRun(RunDirectory):
    """A finished run whose record has been set aside."""

    def join(self, *names: str) -> str:
        return super().join(*names) if names[0] in _FINISHED else super().join(_ASIDE, *names)


def run_that_owns(path: str) -> str | None:
    """Returns the folder of the run that keeps a file of its own at `path`, other than its report."""
    names = (path if storage.is_remote(path) else os.path.realpath(path).replace(os.sep, "/")).split("/")
    for depth in range(1, _DEEPEST_FILE + 1):
        folder, name = "/".join(names[:-depth]), "/".join(names[-depth:])
        if name != REPORT and _OUR_FILES.fullmatch(name) and RunDirectory(folder).hparams():
            return folder
    return None
