"""The steps before and after scoring one list, which `Model.rank` and the server share."""

import dataclasses
from collections.abc import Iterable
from typing import Any

from detext.errors import DetextError
from detext.inference import one_list
from detext.inference.predictions import Prediction
from detext.inference.predictor import Predictor
from detext.ingest.records import unknown_keys
from detext.ingest.records.reader import RecordReader
from detext.ingest.records.record import Record
from detext.spec.schema import Schema


def whole_documents(predictor: Predictor, documents: Any) -> list[one_list.Document]:
    """Returns each document's columns. Missing ones are filled in, by its key, from the file of vectors."""
    schema, stored = predictor.schema, predictor.vectors
    given = one_list.as_documents(documents, schema, predictor.backend.spec.args)
    if not (stored and given):
        return given
    key = one_list.key_column(schema, given)
    return [
        stored.columns_of(one[key]) | dict(one)
        if key in one and not all(name in one for name in schema.doc_strings)
        else one
        for one in given
    ]


def list_record(
    predictor: Predictor,
    query: Any,
    documents: list[one_list.Document],
    columns: dict[str, Any],
    key: str = "",
) -> Record:
    """Checks a query, its documents and the per-list `columns`, and returns them as one record.

    `key` names the documents' keys, if those are not under the model's name for them.
    """
    schema = dataclasses.replace(predictor.schema, doc_key=key) if key else predictor.schema
    other = predictor.first.schema.query if predictor.first and schema.query else ""
    if other not in ("", schema.query) and columns.get(other) is None:
        columns = columns | {other: query}  # The first pass has its own name for the query.
    row = one_list.as_row(schema, query, documents, columns)
    predictor.warn_of_absent(one_list.absent_columns(schema, documents))
    try:
        record = RecordReader(schema, labelled=False).read(row)
    except DetextError:
        _check_each(schema, documents)
        raise
    unknown = (index for index, one in enumerate(documents) if one.get(unknown_keys.UNKNOWN) is True)
    return unknown_keys.mark(record, unknown)


def _check_each(schema: Schema, documents: list[one_list.Document]) -> None:
    """Raises the error of the first document that has one. A whole list's can name only the column."""
    dense = {name: width for name, width in schema.dense.items() if name not in schema.list_dense}
    own = dataclasses.replace(
        schema, query="", user_text=[], user_ids=[], task_id="", list_dense=[], dense=dense
    )
    reader = RecordReader(own, labelled=False)
    for index, document in enumerate(documents):
        row = one_list.as_row(own, None, [document], {})
        reader.read(row._replace(place=f"{row.place}: document", number=index))


def best_first(rows: Iterable[Prediction]) -> list[Prediction]:
    """Returns one list's predictions by rank, without the fields that place them in a file."""
    ranked = sorted(rows, key=lambda row: row["rank"])
    return [{key: value for key, value in row.items() if key not in ("uid", "row")} for row in ranked]
