"""Reads the texts of a test collection's queries and corpus, by their keys."""

import dataclasses
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from detext import storage
from detext.errors import DetextError
from detext.ingest import names
from detext.ingest.formats import block
from detext.ingest.formats.detection import read_table
from detext.ingest.formats.read_context import ReadContext
from detext.ingest.formats.row import Row
from detext.ingest.records import cells
from detext.ingest.records.keys import Spelling, key_of, loosely

_KEYS = "_?id|doc_?id|docno|pid|qid|query_id|uid"
_TITLES = "title|doc_title"
_TEXTS = "text|contents|body|doc_text|query|question"
_FIELDS = {"doc_title": "title", "doc_text": "text"}  # The field that each column reads.


class Entry(NamedTuple):
    """A query or a document."""

    key: str
    title: str
    text: str


class Wanted:
    """The keys to look for in a file. Once the file has been read, `spelling` tells which row each has."""

    def __init__(self, keys: Iterable[str]) -> None:
        self._forms, self.spelling = {loosely(key_of(key)) for key in set(keys)}, Spelling()

    def sees(self, key: str) -> bool:
        """Notes the next key of the file, and returns whether its row may be wanted."""
        key = cells.canonical_key(key)
        self.spelling.add(key)
        return loosely(key) in self._forms


def documents(
    corpus: list[storage.File], reading: ReadContext, wanted: Wanted | None = None
) -> Iterator[tuple[str, dict[str, str]]]:
    """Yields each document's key and text columns. A model's only text column gets title and text joined.

    If that column is doc_title or doc_text, the two stay apart, unless the corpus has only the other.
    """
    columns = reading.args.doc_text_column_names or []
    only = columns[0] if len(columns) == 1 else ""
    stands_in = only in _FIELDS and _has_only_the_other(corpus, only, reading)
    for key, title, text in entries(corpus, reading, wanted):
        apart = {"doc_title": title, "doc_text": text}
        if stands_in:
            yield key, apart | {only: f"{title} {text}".strip()}
        else:
            yield key, {only: f"{title} {text}".strip()} if only and only not in _FIELDS else apart


def has_texts(corpus: list[storage.File], reading: ReadContext) -> bool:
    """Whether a corpus starts as a test collection's does: with a key, and a title or a text."""
    row = next(rows_of(corpus[0].path, reading), None)
    return row is None or bool(_name(row, _KEYS) and _name(row, f"{_TITLES}|{_TEXTS}"))


def other_columns(corpus: list[storage.File], reading: ReadContext) -> list[str]:
    """Returns the columns that the first document has values in, beside its key, title and text."""
    row = next(rows_of(corpus[0].path, reading), Row({}, ""))
    read = {_name(row, pattern) for pattern in (_KEYS, _TITLES, _TEXTS)}
    return [name for name, value in row.values.items() if value and name not in read]


def _has_only_the_other(corpus: list[storage.File], column: str, reading: ReadContext) -> bool:
    """Whether no document has the field that the column reads, and some have the other. If so, it warns.

    The whole corpus decides, so that a document is read alike whichever others are candidates.
    """
    field, [other] = _FIELDS[column], set(_FIELDS.values()) - {_FIELDS[column]}
    has_other = False
    for entry in entries(corpus, dataclasses.replace(reading, bad_rows=0, errors=[])):
        if getattr(entry, field).strip():
            return False
        has_other = has_other or bool(getattr(entry, other).strip())
    if has_other:
        reading.warn(f"{corpus[0].path}: no document has a {field}, so its {other} is read as {column}.")
    return has_other


def entries(files: list[storage.File], reading: ReadContext, wanted: Wanted | None = None) -> Iterator[Entry]:
    """Yields each query or document, or only those that may be `wanted`."""
    seen: dict[str, Entry] = {}
    for file in files:
        has_texts = None
        for row in rows_of(file.path, reading):
            if has_texts is None:
                has_texts = _name(row, _TEXTS) is not None or _name(row, _TITLES) is None
            try:
                entry = _entry(row, has_texts)
                if wanted is not None and not wanted.sees(entry.key):
                    continue
                if wanted is not None and seen.setdefault(entry.key, entry) != entry:
                    problem = f"an earlier record gives {entry.key!r} another text"
                    raise DetextError(f"{row.where}: {problem}. Remove one.")
                yield entry
            except DetextError as error:
                reading.reject(error)


def _entry(row: Row, has_texts: bool) -> Entry:
    """Reads a record. It needs a text or, in a file without texts, a title."""
    key, title, text = (_field(row, pattern) for pattern in (_KEYS, _TITLES, _TEXTS))
    if not key or (text is None and (has_texts or title is None)):
        raise row.error("text" if key else "_id", "it is missing. Give each record _id and text.")
    return Entry(key.strip(), title or "", text or "")


def _name(row: Row, pattern: str) -> str | None:
    return next((name for name in row.values if names.fits(pattern, name)), None)


def _field(row: Row, pattern: str) -> str | None:
    name = _name(row, pattern)
    return None if name is None else cells.text(row, name, row.values[name]).decode()


def rows_of(path: str, reading: ReadContext) -> Iterator[Row]:
    """Yields the rows of a queries or corpus file."""
    return block.rows_of(read_table(path, reading))
