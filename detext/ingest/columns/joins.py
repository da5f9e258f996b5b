"""Decides whether the lists are joined to other tables and use all their columns, and by which keys."""

from collections.abc import Collection

from detext.args.composites import DataArgs
from detext.ingest import names
from detext.ingest.formats.row import Row
from detext.ingest.inputs import corpus
from detext.ingest.inputs.input import Input
from detext.ingest.inputs.side_tables import doc_key_among, no_key
from detext.ingest.records import cells


def uses_all_columns(data: Input) -> bool:
    """Returns --all_columns or its default. What release 0ef8d05 could read keeps the columns that it had."""
    args = data.args
    if args.all_columns is not None:
        return args.all_columns
    if any(getattr(args, flag) is not None for flag in names.FEATURES):
        return False
    if data.parts and not data.side_tables():
        return bool(data.parts.corpus) and not corpus.has_texts(data.parts.corpus, data.reading())
    return bool(args.column_roles) or is_joined(data)


def is_joined(data: Input) -> bool:
    """Whether side tables supply columns. Beside positives with texts, a corpus only gives negatives."""
    sides = data.side_tables()
    if not sides or data.parts or sides[0].is_of_query:
        return bool(sides)
    present = next(data.rows()).values
    texts = f"{names.FEATURES['doc_text_column_names']}|{names.OTHER_DOC_TEXT}"
    named = data.args.doc_text_column_names or []
    if not any(name in named or names.fits(texts, name) for name in present if not names.is_key(name)):
        return True
    has_key = data.args.doc_key_column_name or doc_key_among(present, sides[0], [])
    return bool(has_key) and _labels_vary(data, present)


def _labels_vary(data: Input, present: Collection[str]) -> bool:
    label = data.args.label_column_name or next(filter(names.is_label, present), "")
    labels = (repr(one) for row in data.rows() for one in cells.items_of(row.values.get(label)))
    first = next(labels, None)
    return any(one != first for one in labels)


def with_join_keys(data: Input, present: Collection[str], row: Row) -> DataArgs:
    """Returns the arguments with the documents' key, and with a query that only a side table has."""
    args = data.args
    for side in data.side_tables():
        if side.is_of_query and not (args.uid_column_name or args.query_column_name):
            raise no_key(side, row)
        if side.is_of_query and not args.query_column_name:
            args = args.replace(
                query_column_name="query" * bool(side.source_of("query", side.first_names, "query"))
            )
        if not side.is_of_query and not args.doc_key_column_name:
            args = args.replace(doc_key_column_name=doc_key_among(present, side, [args.uid_column_name]))
            if not args.doc_key_column_name:
                raise no_key(side, row)
    return args
