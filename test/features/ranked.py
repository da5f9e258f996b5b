"""BM25's scores of plain texts."""

from detext.features.bm25 import bm25
from detext.ingest.records.tabulating import lists_of
from test.ingest.reading import records_of, schema_of


def bm25_of(*lists):
    """The scores of all the documents. Each list is a query and its texts."""
    rows = [{"query": query, "doc_text": list(texts), "label": [0] * len(texts)} for query, texts in lists]
    schema = schema_of(rows)
    return bm25(lists_of(records_of(rows), schema), schema)
