"""The record in `hparams` of the files that a run has read, by which a resumed run notices changes."""

import contextlib
import dataclasses
import hashlib
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from detext import storage
from detext.args import DetextArg
from detext.args.flag import flags_of
from detext.args.groups import ClusterArgs, InputArgs
from detext.console import log
from detext.errors import DetextError
from detext.ingest import cache
from detext.ingest.inputs import sampling
from detext.ingest.inputs.input import Input
from detext.pipeline.source import Source
from detext.report.evidence import Evidence
from detext.train.run_directory.directory import EVIDENCE, RunDirectory

TRAIN, DEV, TEST = DATA_FLAGS = ("train_file", "dev_file", "test_file")
# These are read once, into the model spec or the first weights.
SIDE_FLAGS = (
    *("vocab_file", "vocab_file_for_id_ftr", "we_file", "we_file_for_id_ftr"),
    *("std_file", "propensity_file", "bert_config_file"),
)
# The flags that change what is read from the same files.
_READING_FLAGS = ("encoding", "label_map", "num_negatives")
_WITHOUT_BEARING = (
    *(*DATA_FLAGS, *flags_of(InputArgs), *flags_of(ClusterArgs), "out_dir", "resume_training", "report"),
    *("keep_checkpoint_max", "verbose", "steps_per_stats", "profile_steps"),
)
_CONTENTS = "contents"  # In a recipe: by flag, the hashes of the side files and models that were there.
_SAMPLED_BYTES = 1 << 20
_SHAPE = {"flag": str, "path": str, "after_step": int, "files": str, "records": str, "count": int}


@dataclass(frozen=True)
class Entry:
    """What one flag gave the run, from a step on. The first release stored no fingerprints: they are ""."""

    flag: str
    path: str
    after_step: int = 0
    # Either fingerprint proves two entries alike. That of the files outlasts a release that converts them
    # differently, and that of the checked records outlasts a change of format or compression.
    files: str = ""
    records: str = ""
    count: int = 0

    def is_like(self, other: "Entry") -> bool:
        return bool(self.files and self.files == other.files) or bool(
            self.records and self.records == other.records
        )

    def is_unlike(self, new: "Entry") -> bool:
        """Whether the content has changed for certain. An earlier release's records alone prove little."""
        is_known = self.files or (self.records and (self.path, self.count) != (new.path, new.count))
        return bool(is_known) and not self.is_like(new)


def entries_of(args: DetextArg, sources: Mapping[str, Source], step: int) -> list[Entry]:
    """Returns the entries of the data sets in `sources`, by split, which the run reads after `step`."""
    entries = []
    for split, source in sources.items():
        flag, records = f"{split}_file", source.fingerprint()
        files = _data_digest(args, flag)
        # The fingerprint of sampled records is only of the files' sizes.
        records = records if source.is_exact else files
        entries.append(Entry(flag, str(getattr(args, flag)), step, files or records, records, source.count))
    return entries


def side_entries(args: DetextArg) -> list[Entry]:
    """Returns the entries of the side files. A pipe, or a model's name, has none."""
    found = {flag: storage.stat(getattr(args, flag)) for flag in SIDE_FLAGS if getattr(args, flag)}
    return [
        Entry(flag, file.path, files=cache.digest([file]))
        for flag, file in found.items()
        if file and not (file.is_folder or file.is_stream)
    ]


def stored_entries(run: RunDirectory) -> list[Entry]:
    """Returns the record in `hparams`, oldest first; none if the first release wrote that."""
    stored = run.hparams().get("data", [])
    return (
        [Entry(**{key: one[key] for key in _SHAPE}) for one in stored]
        if storage.has_shape(stored, [_SHAPE])
        else []
    )


def inferred_entries(run: RunDirectory, was: DetextArg, now: DetextArg) -> list[Entry]:
    """Returns what can be told of a run without a record: from its evidence, and from files it names."""
    known, entries = {}, []
    with contextlib.suppress(DetextError):  # A run need not have made a report.
        evidence = Evidence.from_bytes(storage.read_bytes(run.join(EVIDENCE)), EVIDENCE)
        known = {f"{one['name']}_file": (one["fingerprint"], one["records"]) for one in evidence.data}
    for flag in DATA_FLAGS:
        files = ""
        with contextlib.suppress(DetextError):  # The files may have been moved.
            if _paths(was, flag) != _paths(now, flag):
                files = _data_digest(was, flag)
        if getattr(was, flag) or flag == DEV:
            entries.append(Entry(flag, getattr(was, flag), 0, files, *known.get(flag, ("", 0))))
    return entries + [one for one in side_entries(was) if one.path != getattr(now, one.flag)]


def moved_side_files(record: list[Entry], args: DetextArg) -> dict[str, str]:
    """Returns the recorded paths of the side files that are as they were, and warns of changed ones."""
    earlier, paths = {one.flag: one for one in record}, {}
    for new in side_entries(args):
        if (old := earlier.get(new.flag)) and old.is_like(new):
            paths[new.flag] = old.path
        elif old and old.path == new.path:
            log.warning(
                f"--{new.flag} {new.path} has changed. The run keeps what it read there when it began. "
                "To use the new content, train in another --out_dir."
            )
    return paths


def continued(record: list[Entry], entries: list[Entry], will_train: bool) -> list[Entry]:
    """Returns the record of a run that resumes with `entries`, and says what has changed.

    New training data is refused unless the run `will_train`, because no step would read it.
    """
    step = entries[0].after_step
    # Data that led to no surviving checkpoint is no part of the model.
    record = [one for one in record if one.flag != TRAIN or one.after_step < step or not one.after_step]
    for new in entries:
        old = latest(record, new.flag)
        if old and old.is_like(new):
            record[record.index(old)] = dataclasses.replace(new, after_step=old.after_step)
            continue
        if old and new.flag == TRAIN and old.is_unlike(new) and not will_train:
            raise DetextError(
                f"{_change(old, new)}, but the run has ended at step {step:,}, and would learn nothing from "
                "it. Nothing was touched. To go on with this data, raise --num_train_steps or --num_epochs, "
                "with no --early_stopping_patience. To start afresh, name another --out_dir."
            )
        if old and (old.files or old.records or old.path != new.path):
            log.warning(f"{_change(old, new)}. {_consequence(new, will_train)}")
        elif old and new.flag == TRAIN:
            log.info("This run has stored no fingerprint of its data, so a change in it cannot be noticed.")
        if new.flag != TRAIN or will_train:
            record.append(new)
    return record


def warn_of_changes(record: list[Entry], entries: list[Entry]) -> None:
    """Warns where a finished run is measured on other data than its metrics.json was."""
    for new in entries:
        if new.flag != TRAIN and (old := latest(record, new.flag)) and old.is_unlike(new):
            log.warning(f"{_change(old, new)}, so figures from it differ from those in metrics.json.")


def recipe(args: DetextArg, sources: Mapping[str, Source]) -> dict[str, Any]:
    """Returns what decides a fold's or a trial's result: the flags, with fingerprints in place of paths."""
    flags = {name: getattr(args, name) for name in flags_of(DetextArg) if name not in _WITHOUT_BEARING}
    given = {name: one for name, one in sources.items() if name != "test" and getattr(args, f"{name}_file")}
    contents = {one.flag: one.files for one in side_entries(args)} | _model_digests(args)
    return flags | {one.flag: one.files for one in entries_of(args, given, 0)} | {_CONTENTS: contents}


def changes(was: dict[str, Any], now: dict[str, Any]) -> str:
    """Returns in words how two recipes differ; "" if they do not."""
    data = [f"the data of --{flag} has changed" for flag in (TRAIN, DEV) if was.get(flag) != now.get(flag)]
    flags = differences(
        was, now, [name for name in was if name in now and name not in (*DATA_FLAGS, _CONTENTS)]
    )
    old, new = was.get(_CONTENTS, {}), now.get(_CONTENTS, {})
    edited = [f"the content of --{flag} has changed" for flag in new if old.get(flag, new[flag]) != new[flag]]
    return "; ".join(filter(None, [*data, *edited, flags]))


def differences(was: dict[str, Any], now: dict[str, Any], flags: Collection[str]) -> str:
    """Returns in words how these flags have changed; "" if none has."""
    changed = (name for name in flags if was.get(name) != now.get(name))
    return "; ".join(f"--{name} was {was.get(name)!r} and is {now.get(name)!r}" for name in changed)


def latest(record: list[Entry], flag: str) -> Entry | None:
    return next((one for one in reversed(record) if one.flag == flag), None)


def _change(old: Entry, new: Entry) -> str:
    name = f"--{new.flag} {new.path}" if new.path else "The dev set that is held out of --train_file"
    earlier = f" from {old.path}" if old.path not in ("", new.path) else ""
    return f"{name} {'is not' if old.is_unlike(new) else 'may not be'} the data that the run read{earlier}"


def _consequence(new: Entry, will_train: bool) -> str:
    if new.flag == DEV:
        return "Earlier dev metrics are not comparable, so the best model so far is scored again."
    if new.flag == TEST:
        return "The test metrics are measured again."
    if will_train:
        return f"The steps after {new.after_step:,} read the new data, and hparams records both."
    return "No step is left to read it, so hparams keeps the earlier record."


def _paths(args: DetextArg, flag: str) -> list[str]:
    """Returns the paths that the rows of a data flag come from."""
    return [getattr(args, name) for name in (flag, *flags_of(InputArgs)) if name.endswith("_file")]


def _model_digests(args: DetextArg) -> dict[str, str]:
    """Returns hashes of the runs or exports that flags name. A manifest has its files' checksums."""
    folders = {flag: getattr(args, flag) for flag in ("init_from", "teacher") if getattr(args, flag)}
    return {
        flag: cache.digest([file])
        for flag, folder in folders.items()
        for export in (folder, RunDirectory(folder).export)
        if (file := storage.stat(storage.join(export, storage.MANIFEST)))
    }


def _data_digest(args: DetextArg, flag: str) -> str:
    """Returns a hash of the files behind a data flag, and of how they are read; "" if there are none."""
    data = getattr(args, flag) and Input.of(getattr(args, flag), flag, args)
    if not data or not data.files:
        return ""
    hashed = hashlib.sha256(repr([getattr(args, name) for name in _READING_FLAGS]).encode())
    if sampling.is_sampled(data):  # Too large to read before training: the sizes, and the start of a few.
        hashed.update(repr([file.size for file in data.files]).encode())
        for file in sampling.sample_files(data.files):
            with storage.open_read(file.path) as stream, storage.explained("read", file.path):
                hashed.update(stream.read(_SAMPLED_BYTES))
    else:
        hashed.update(cache.digest(data.files + data.side_files()).encode())
    return hashed.hexdigest()
