"""Joins the queries, corpus, judgments and optional run of a test collection into lists."""

import os
import posixpath
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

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
from detext.ingest.inputs.corpus import Wanted, documents
from detext.ingest.inputs.missing_keys import MissingKeys
from detext.ingest.records.cells import canonical_key
from detext.ingest.records.keys import Spelling, loosely
from detext.ingest.records.unknown_keys import UNKNOWN
from detext.spec.schema import UNRETRIEVED

RUN_SCORE = "run_score"

Entries = dict[str, dict[str, Row]]  # The rows of qrels or a run, by query key and then document key.
Texts = dict[str, dict[str, str]]  # The text columns of queries or documents, by key.
Form = Callable[[str], str]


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

    def rows(self, reading: ReadContext) -> Iterator[Row]:
        """Yields one list for each query: the run's documents or, without a run, the judged ones.

        A document without a judgment gets label 0.
        """
        qrels = [row for file in self.qrels for row in trec.qrels_rows(file.path, reading)]
        run = [row for file in self.run for row in trec.run_rows(file.path, reading)]
        uids, keys = _wanted(qrels, run) if self.queries or self.corpus else (Wanted([]), Wanted([]))
        asked = corpus.entries(self.queries, reading, uids)
        queries = {key: {names.query_of(reading.args): text or title} for key, title, text in asked}
        docs = dict(documents(self.corpus, reading, keys))
        uid_form = _form(qrels + run, "uid", queries, self.queries, uids.spelling, reading)
        doc_form = _form(qrels + run, "doc_id", docs, self.corpus, keys.spelling, reading)
        queries = {uid_form(key): columns for key, columns in queries.items()}
        docs = {doc_form(key): columns for key, columns in docs.items()}
        judged, retrieved = (_entries(rows, uid_form, doc_form, reading) for rows in (qrels, run))
        candidates = self._candidates(judged, retrieved, reading)
        self._check_keys(candidates, queries, docs, reading)
        blank = dict.fromkeys(next(iter(docs.values()), ()), "")
        no_query = {names.query_of(reading.args): ""} if self.queries else {}
        for uid, entries in candidates.items():
            first, is_lost = next(iter(entries.values())), self.queries and uid not in queries
            unknown = {doc for doc in entries if is_lost or (self.corpus and doc not in docs)}
            if not reading.keeps_unknown:
                entries = {doc: row for doc, row in entries.items() if doc not in unknown}
            if entries:
                values = self._list(first.values["uid"], entries, judged.get(uid, {}), reading.args)
                values |= queries.get(uid, no_query)
                values |= {name: [docs.get(doc, blank)[name] for doc in entries] for name in blank}
                if places := [place for place, doc in enumerate(entries) if doc in unknown]:
                    values[UNKNOWN] = places
                yield first._replace(values=values)

    def _check_keys(self, candidates: Entries, queries: Texts, docs: Texts, reading: ReadContext) -> None:
        """Reports the candidates whose query or document has no text."""
        rows = [(uid, doc, row) for uid, entries in candidates.items() for doc, row in entries.items()]
        for files, column in ((self.queries, "uid"), (self.corpus, "doc_id")):
            if files:
                missing, kept = MissingKeys(files[0].path, column, len(rows)), []
                for uid, doc, row in rows:
                    if uid in queries if column == "uid" else doc in docs:
                        kept.append((uid, doc, row))
                    else:
                        missing.add(row.values[column], row.where)
                missing.report(reading)
                rows = kept

    def _candidates(self, judged: Entries, retrieved: Entries, reading: ReadContext) -> Entries:
        if not (self.qrels and self.run):
            return retrieved or judged
        if absent := len(judged.keys() - retrieved.keys()):
            reading.warn(f"{self.run[0].path} lacks {absent:,} of the {len(judged):,} judged queries.")
        if unjudged := len(retrieved.keys() - judged.keys()):
            reading.warn(f"{self.qrels[0].path} lacks {unjudged:,} queries of the run, which are left out.")
        return {uid: entries for uid, entries in retrieved.items() if uid in judged}

    def _list(
        self, uid: str, entries: dict[str, Row], judged: dict[str, Row], args: DataArgs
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


def _wanted(qrels: list[Row], run: list[Row]) -> tuple[Wanted, Wanted]:
    """Returns the queries and the documents that can be in a list."""
    judged = {loosely(canonical_key(row.values["uid"])) for row in qrels}
    listed = [row for row in run or qrels if not qrels or loosely(canonical_key(row.values["uid"])) in judged]
    return Wanted(row.values["uid"] for row in listed), Wanted(row.values["doc_id"] for row in listed)


def _form(
    rows: list[Row],
    column: str,
    texts: Texts,
    files: list[storage.File],
    spelling: Spelling,
    reading: ReadContext,
) -> Form:
    """Returns the function that gives a key the form under which it is joined.

    "13" joins "13.0", unless the `files` of texts have both. Without those, each qrels or run file decides.
    """
    by_file: dict[str, set[str]] = {files[0].path: set(texts)} if files else defaultdict(set)
    for row in () if files else rows:
        by_file[row.place.removesuffix(", line")].add(row.values[column].strip())
    distinguished: set[str] = set()
    for path, keys in by_file.items():
        counts = Counter(map(canonical_key, keys))
        if twice := {form for form, count in counts.items() if count > 1}:
            form = min(twice)
            one, other, *_ = sorted(key for key in keys if canonical_key(key) == form)
            remedy = "If they are one, write them alike."
            reading.warn(f"{path} has both {one!r} and {other!r}, so they are two keys. {remedy}")
            distinguished |= twice
    return lambda key: key.strip() if (form := canonical_key(key)) in distinguished else spelling.of(form)


def _entries(rows: list[Row], uid_form: Form, doc_form: Form, reading: ReadContext) -> Entries:
    """Indexes qrels or run rows by query and document. A repeat with another number is a bad row."""
    found: Entries = {}
    repeats = []
    for row in rows:
        of_query = found.setdefault(uid_form(row.values["uid"]), {})
        earlier = of_query.setdefault(doc_form(row.values["doc_id"]), row)
        if earlier.values["value"] != row.values["value"]:
            reading.reject(row.error("doc_id", f"{earlier.where} gives it another number. Remove one."))
        elif earlier is not row:
            repeats.append((row, earlier))
    if repeats:
        row, earlier = repeats[0]
        reading.warn(f"{row.where} repeats {earlier.where}. Such lines, {len(repeats):,} in all, count once.")
    return found
