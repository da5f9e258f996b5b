"""The names that a test collection's queries and corpus have for their keys, titles and texts."""

from collections.abc import Iterable

from detext import storage
from detext.ingest import names
from detext.ingest.formats.block import rows_of
from detext.ingest.formats.detection import read_table
from detext.ingest.formats.read_context import ReadContext

KEYS = "_?id|doc_?id|docno|pid|qid|query_id|uid"
# The fields that a model's two text columns read.
FIELDS = {"doc_title": "title|doc_title", "doc_text": "text|contents|body|doc_text|query|question"}


def field(columns: Iterable[str], pattern: str) -> str | None:
    return next((name for name in columns if names.fits(pattern, name)), None)


def has_texts(corpus: list[storage.File], context: ReadContext) -> bool:
    """Whether a corpus starts as a test collection's does: with a key, and a title or a text."""
    row = next(rows_of(read_table(corpus[0].path, context)), None)
    return row is None or bool(field(row.values, KEYS) and field(row.values, "|".join(FIELDS.values())))


def other_columns(corpus: list[storage.File], context: ReadContext) -> list[str]:
    """Returns the columns that the first document has values in, beside its key, title and text."""
    values = next((row.values for row in rows_of(read_table(corpus[0].path, context))), {})
    usual = {field(values, pattern) for pattern in (KEYS, *FIELDS.values())}
    return [name for name, value in values.items() if value and name not in usual]


def two_keys(path: str, one: str, other: str) -> str:
    """Returns the warning for a file that has both 13 and 13.0."""
    return f"{path} has both {one!r} and {other!r}, so they are two keys. If they are one, write them alike."
