"""Makes lists of keys from a test collection's judgments and run. Its queries and corpus are side tables."""

import os
import posixpath
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from detext import storage
from detext.args.composites import DataArgs
from detext.args.flag import InMemory
from detext.console import log
from detext.errors import DetextError
from detext.ingest import names
from detext.ingest.formats import trec
from detext.ingest.formats.detection import format_of
from detext.ingest.formats.read_context import ReadContext
from detext.ingest.formats.row import Row
from detext.ingest.inputs import corpus
from detext.ingest.records.cells import canonical_key
from detext.spec.schema import UNRETRIEVED

RUN_SCORE = "run_score"

Form = dict[str, Hashable]
Entries = dict[Hashable, dict[Hashable, Row]]  # The rows of qrels or a run, by query and then by document.


class Index(Protocol):
    def rows_of(self, keys: Sequence[Any]) -> np.ndarray: ...


@dataclass
class Collection:
    """The files of a TREC or BEIR test collection. Each of the four parts may be empty."""

    qrels: list[storage.File]
    run: list[storage.File]
    queries: list[storage.File]
    corpus: list[storage.File]

    @classmethod
    def of(cls, files: list[storage.File], args: DataArgs) -> "Collection | None":
        """Returns the collection that `files` belong to; None unless they are qrels or a run.

        Queries and a corpus that no flag names are looked for in the folder above, as BEIR lays them out.
        """
        kind = format_of(files[0].path, args.input_format) if files[0].size else None
        if kind not in ("qrels", "run"):
            return None
        folder = posixpath.join(os.path.dirname(files[0].path), "..")
        folder = posixpath.dirname(posixpath.dirname(files[0].path)) if storage.is_remote(folder) else folder
        queries, corpus = (named(args, name) or _beir_part(folder, name) for name in ("queries", "corpus"))
        if kind == "run":
            return cls([], files, queries, corpus)
        return cls(files, named(args, "run"), queries, corpus)

    @property
    def files(self) -> list[storage.File]:
        return self.qrels + self.run + self.queries + self.corpus

    def sample_row(self, args: DataArgs) -> Row:
        """Returns a list without documents, which shows the columns."""
        return Row(self._list("", {}, {}, args), self.files[0].path)

    def rows(
        self, context: ReadContext, queries: Index | None = None, docs: Index | None = None
    ) -> Iterator[Row]:
        """Yields the keys of one list for each query: the run's documents or, without a run, the judged ones.

        A document without a judgment gets label 0. Two keys are one if they find the same row among the
        `queries` or the `docs`.
        """
        qrels, run = self._lines(context)
        uid_form = _form(qrels + run, "uid", queries, context)
        doc_form = _form(qrels + run, "doc_id", docs, context)
        judged, retrieved = (_entries(rows, uid_form, doc_form, context) for rows in (qrels, run))
        for uid, entries in self._candidates(judged, retrieved, context).items():
            first = next(iter(entries.values()))
            values = self._list(first.values["uid"], entries, judged.get(uid, {}), context.args)
            yield first._replace(values=values)

    def place_of(self, key: str, is_of_query: bool, context: ReadContext) -> str:
        """Returns the first line that has a candidate's key, or a query's."""
        qrels, run = self._lines(context)
        column = "uid" if is_of_query else "doc_id"
        return next((row.where for row in run or qrels if row.values[column] == key), self.files[0].path)

    def _lines(self, context: ReadContext) -> tuple[list[Row], list[Row]]:
        qrels = [row for file in self.qrels for row in trec.qrels_rows(file.path, context)]
        return qrels, [row for file in self.run for row in trec.run_rows(file.path, context)]

    def _candidates(self, judged: Entries, retrieved: Entries, context: ReadContext) -> Entries:
        if not (self.qrels and self.run):
            return retrieved or judged
        if absent := len(judged.keys() - retrieved.keys()):
            context.warn(f"{self.run[0].path} lacks {absent:,} of the {len(judged):,} judged queries.")
        if unjudged := len(retrieved.keys() - judged.keys()):
            context.warn(f"{self.qrels[0].path} lacks {unjudged:,} queries of the run, which are left out.")
        return {uid: entries for uid, entries in retrieved.items() if uid in judged}

    def _list(
        self, uid: str, entries: dict[Hashable, Row], judged: dict[Hashable, Row], args: DataArgs
    ) -> dict[str, Any]:
        labels = {doc: max(row.values["value"], 0.0) for doc, row in judged.items()}  # TREC's spam is < 0.
        keys = [row.values["doc_id"] for row in entries.values()]
        values: dict[str, Any] = {names.uid_of(args): uid, names.doc_key_of(args): keys}
        if self.qrels:
            values[names.label_of(args)] = [labels.get(doc, 0.0) for doc in entries]
        if self.run:
            values[RUN_SCORE] = [row.values["value"] for row in entries.values()]
            values[UNRETRIEVED] = [label for doc, label in labels.items() if label and doc not in entries]
        return values


def named(args: DataArgs, part: str) -> list[storage.File]:
    """Returns the files that the flag --{part}_file names; none if it is not given, or is a table."""
    paths = getattr(args, f"{part}_file")
    return storage.expand(paths, f"{part}_file") if paths and not isinstance(paths, InMemory) else []


def beir_qrels(folder: str, flag: str, given: list[str]) -> str | None:
    """Returns the path of the qrels for the split that `flag` asks for; None unless `folder` is BEIR's.

    `given` has the run's train, dev and test files.
    """
    if "," in folder or storage.is_file(folder) or not _beir_part(folder, "corpus"):
        return None
    splits = {
        file.name.partition(".")[0]: file.path for file in storage.children(storage.join(folder, "qrels"))
    }
    splits.pop("", None)
    wanted = {"train_file": "train", "dev_file": "dev"}.get(flag, "test")
    if wanted not in splits and len(splits) > 1:
        raise DetextError(f"--{flag}: {folder} has no {wanted} split. Name one of {sorted(splits.values())}.")
    if wanted not in splits and splits:
        if sum(_is_within(path, folder) for path in given if path and not isinstance(path, InMemory)) > 1:
            raise DetextError(
                f"--{flag}: {folder} has only a {min(splits)} split, and a model cannot be measured on what "
                "it learns from. Give the folder as --train_file alone, and a part of it is held out."
            )
        log.warning(f"--{flag}: {folder} has no {wanted} split, so its only one, {min(splits)}, is read.")
    return splits.get(wanted) or next(iter(splits.values()), None)


def _is_within(path: str, folder: str) -> bool:
    inner, outer = (os.path.abspath(os.path.expanduser(storage.admit(one))) for one in (path, folder))
    return f"{inner}{os.sep}".startswith(f"{outer}{os.sep}")


def _beir_part(folder: str, name: str) -> list[storage.File]:
    for path in (storage.join(folder, f"{name}.jsonl{suffix}") for suffix in ("", ".gz")):
        if storage.is_file(path):
            return storage.expand(path, f"{name}_file")
    return []


def _form(rows: list[Row], column: str, index: Index | None, context: ReadContext) -> Form:
    """Returns the form under which each key of qrels and of a run is compared: its row in the `index`.

    Without one, "13" is "13.0", unless one of the files has both.
    """
    by_file: dict[str, set[str]] = defaultdict(set)
    for row in rows:
        by_file[row.place].add(row.values[column])
    keys = list(set().union(*by_file.values()))
    if index:
        numbers = zip(keys, index.rows_of(keys).tolist(), strict=True)
        return {key: canonical_key(key) if number < 0 else number for key, number in numbers}
    distinguished: set[str] = set()
    for place, written in by_file.items():
        own = set(map(str.strip, written))
        if twice := {form for form, count in Counter(map(canonical_key, own)).items() if count > 1}:
            first = min(twice)
            one, other, *_ = sorted(key for key in own if canonical_key(key) == first)
            context.warn(corpus.two_keys(place.removesuffix(", line"), one, other))
            distinguished |= twice
    return {key: key.strip() if (form := canonical_key(key)) in distinguished else form for key in keys}


def _entries(rows: list[Row], uid_form: Form, doc_form: Form, context: ReadContext) -> Entries:
    """Indexes qrels or run rows by query and document. A repeat with another number is a bad row."""
    entries: Entries = {}
    repeats = []
    for row in rows:
        of_query = entries.setdefault(uid_form[row.values["uid"]], {})
        earlier = of_query.setdefault(doc_form[row.values["doc_id"]], row)
        if earlier.values["value"] != row.values["value"]:
            context.reject(row.error("doc_id", f"{earlier.where} gives it another number. Remove one."))
        elif earlier is not row:
            repeats.append((row, earlier))
    if repeats:
        row, earlier = repeats[0]
        context.warn(f"{row.where} repeats {earlier.where}. Such lines, {len(repeats):,} in all, count once.")
    return entries
