"""Joins the queries, corpus, judgments and optional run of a test collection into lists."""

import itertools
import posixpath
from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from detext import storage
from detext.args.composites import DataArgs
from detext.console import log
from detext.errors import DetextError
from detext.ingest import names
from detext.ingest.formats import delimited, trec
from detext.ingest.formats.detection import format_of
from detext.ingest.formats.header import Numbered, is_blank
from detext.ingest.formats.reading import Reading
from detext.ingest.formats.row import Row
from detext.ingest.records import cells
from detext.registry import FORMATS
from detext.spec.schema import UNRETRIEVED

RUN_SCORE = "run_score"

_KEYS = "_?id|doc_?id|docno|pid|qid|query_id|uid"
_TEXTS = "text|contents|body|doc_text|query|question"

Entries = dict[str, dict[str, Row]]  # The rows of qrels or a run, by query key and then document key.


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
        folder = posixpath.join(posixpath.dirname(files[0].path), "..")
        folder = posixpath.dirname(posixpath.dirname(files[0].path)) if storage.is_remote(folder) else folder
        queries, corpus = (named(args, name) or _beir_part(folder, name) for name in ("queries", "corpus"))
        if kind == "run":
            return cls([], files, queries, corpus)
        return cls(files, named(args, "run"), queries, corpus)

    @property
    def files(self) -> list[storage.File]:
        return self.qrels + self.run + self.queries + self.corpus

    def rows(self, reading: Reading) -> Iterator[Row]:
        """Yields one list for each query: the run's documents or, without a run, the judged ones.

        A document without a judgment gets label 0.
        """
        judged = _entries(
            (row for file in self.qrels for row in trec.qrels_rows(file.path, reading)), reading
        )
        retrieved = _entries((row for file in self.run for row in trec.run_rows(file.path, reading)), reading)
        lists = self._candidates(judged, retrieved, reading)
        texts = _texts(self.queries, reading, lists)
        queries = {key: {names.query_of(reading.args): text or title} for key, title, text in texts}
        docs = dict(documents(self.corpus, reading, {doc for entries in lists.values() for doc in entries}))
        for uid, entries in lists.items():
            first = next(iter(entries.values()))
            if self.queries and uid not in queries:
                reading.reject(_unknown(first, "uid", self.queries), len(entries))
                continue
            for doc in [doc for doc in entries if self.corpus and doc not in docs]:
                reading.reject(_unknown(entries.pop(doc), "doc_id", self.corpus))
            if entries:
                values = self._list(uid, entries, judged.get(uid, {}), reading.args)
                yield first._replace(values=values | queries.get(uid, {}) | _columns(map(docs.get, entries)))

    def _candidates(self, judged: Entries, retrieved: Entries, reading: Reading) -> Entries:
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
        values: dict[str, Any] = {names.uid_of(args): uid, names.doc_key_of(args): list(entries)}
        if self.qrels:
            values[names.label_of(args)] = [labels.get(doc, 0.0) for doc in entries]
        if self.run:
            values[RUN_SCORE] = [row.values["value"] for row in entries.values()]
            values[UNRETRIEVED] = [label for doc, label in labels.items() if label and doc not in entries]
        return values


def named(args: DataArgs, part: str) -> list[storage.File]:
    """Returns the files that the flag --{part}_file names; none if it is not given."""
    paths = getattr(args, f"{part}_file")
    return storage.expand(paths, f"{part}_file") if paths else []


def beir_qrels(folder: str, flag: str) -> str | None:
    """Returns the path of the qrels for the split that `flag` asks for; None unless `folder` is BEIR's."""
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
        log.warning(f"--{flag}: {folder} has no {wanted} split, so its only one, {min(splits)}, is read.")
    return splits.get(wanted) or next(iter(splits.values()), None)


def documents(
    corpus: list[storage.File], reading: Reading, wanted: Container[str] | None = None
) -> Iterator[tuple[str, dict[str, str]]]:
    """Yields each document's key and text columns. A model's only text column gets title and text joined.

    If that column is doc_title or doc_text, the two stay apart.
    """
    columns = reading.args.doc_text_column_names or []
    is_joined = len(columns) == 1 and columns[0] not in ("doc_title", "doc_text")
    for key, title, text in _texts(corpus, reading, wanted):
        if is_joined:
            yield key, {columns[0]: f"{title} {text}".strip()}
        else:
            yield key, {"doc_title": title, "doc_text": text}


def _beir_part(folder: str, name: str) -> list[storage.File]:
    for path in (storage.join(folder, f"{name}.jsonl{suffix}") for suffix in ("", ".gz")):
        if storage.is_file(path):
            return storage.expand(path, f"{name}_file")
    return []


def _entries(rows: Iterable[Row], reading: Reading) -> Entries:
    """Indexes qrels or run rows by query and document. A repeat with another number is a bad row."""
    found: Entries = {}
    for row in rows:
        earlier = found.setdefault(row.values["uid"], {}).setdefault(row.values["doc_id"], row)
        if earlier.values != row.values:
            reading.reject(row.error("doc_id", f"{earlier.where} gives it another number. Remove one."))
    return found


def _unknown(row: Row, column: str, files: list[storage.File]) -> DetextError:
    return row.error(
        column, f"{row.values[column]!r} is not in {files[0].path}. Add it, or remove this line."
    )


def _columns(docs: Iterable[dict[str, str] | None]) -> dict[str, list[str]]:
    found = list(filter(None, docs))
    return {name: [doc[name] for doc in found] for name in (found[0] if found else ())}


def _texts(
    files: list[storage.File], reading: Reading, wanted: Container[str] | None
) -> Iterator[tuple[str, str, str]]:
    """Yields the key, title and text of each query or document, or only of the `wanted` ones."""
    seen: dict[str, tuple[str | None, str]] = {}
    for row in (row for file in files for row in _text_rows(file.path, reading)):
        try:
            key, title, text = (_field(row, pattern) for pattern in (_KEYS, "title|doc_title", _TEXTS))
            if not key or text is None:
                raise row.error("text" if key else "_id", "it is missing. Give each record _id and text.")
            key = key.strip()
            if wanted is not None and key in wanted and seen.setdefault(key, (title, text)) != (title, text):
                raise DetextError(f"{row.where}: an earlier record gives {key!r} another text. Remove one.")
            if wanted is None or key in wanted:
                yield key, title or "", text
        except DetextError as error:
            reading.reject(error)


def _field(row: Row, pattern: str) -> str | None:
    name = next((name for name in row.values if names.fits(pattern, name)), None)
    return None if name is None else cells.text(row, name, row.values[name]).decode()


def _text_rows(path: str, reading: Reading) -> Iterator[Row]:
    """Yields the rows of a queries or corpus file.

    It is any table with a header or, as in MS MARCO, `key TAB [title TAB] text` without one.
    """
    kind = format_of(path)
    if kind in ("csv", "qrels", "run", "svmlight"):
        table = delimited.cells_of(path, "\t", reading)
        first = list(itertools.islice(table, 1))
        if first and len(first[0][1]) > 1 and not any(names.fits(_KEYS, cell) for cell in first[0][1]):
            yield from _headerless(itertools.chain(first, table), f"{path}, line", reading)
            return
    yield from FORMATS[kind].rows(path, reading) if kind else ()


def _headerless(table: Iterable[Numbered], place: str, reading: Reading) -> Iterator[Row]:
    """Yields rows of key, optional title, and text.

    The first line sets the width, so that a stray tab does not turn a text into a title.
    """
    width = 0
    for number, row in table:
        width = width or len(row)
        if len(row) < width or not is_blank(row[width:]):
            problem = f"has {len(row)} cells, and the first line has {width}"
            reading.reject(DetextError(f"{place} {number} {problem}. Give all lines the same tabs."))
        else:
            fields = dict(zip(("text", "title"), reversed(row[1:width]), strict=False))
            yield Row({"_id": row[0], **fields}, place, number)
