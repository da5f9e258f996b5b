"""Decides which tables are joined to the lists and by which keys, and whether every column is used."""

import itertools
from collections.abc import Collection

from detext.args.composites import DataArgs
from detext.args.flag import InMemory
from detext.ingest import names
from detext.ingest.formats.row import Row
from detext.ingest.inputs import corpus
from detext.ingest.inputs.input import Input
from detext.ingest.inputs.sampling import rows_to_inspect
from detext.ingest.inputs.side_tables import SideTable, doc_key_among, no_key
from detext.ingest.records import cells
from detext.ingest.roles.sample import ColumnSample

_FIRST_DOCUMENTS = 1000


def uses_all_columns(data: Input) -> bool:
    """Returns --all_columns or its default."""
    args = data.args
    if args.all_columns is not None:
        return args.all_columns
    if any(getattr(args, flag) is not None for flag in names.FEATURES):
        return False
    if args.column_roles:
        return True
    if data.parts:  # The metadata of a test collection often holds its judgments.
        has_table = isinstance(args.corpus_file, InMemory) or isinstance(args.queries_file, InMemory)
        return has_table or (bool(data.parts.corpus) and not _has_collection_texts(data))
    if joined_tables(data, row := next(data.rows())):
        return True
    # DeText's records go by their names, and negatives that are mined or borrowed have only texts.
    return not (row.is_example or args.in_batch_negatives or _has_one_label(data, row))


def joined_tables(data: Input, row: Row) -> list[SideTable]:
    """Returns the side tables whose columns may be features under their own names."""
    args, sides = data.args, data.side_tables()
    if data.parts:
        return sides if args.all_columns or args.column_roles or not _has_collection_texts(data) else []
    named = args.doc_text_column_names or []
    has_texts = any(
        one in named or names.fits(names.ANY_DOC_TEXT, one) for one in row.values if not names.is_key(one)
    )
    if not sides or sides[0].is_of_query or not has_texts:
        return sides
    # Beside positives with their own texts, a corpus only gives negatives.
    has_key = args.doc_key_column_name or doc_key_among(row.values, sides[0], [])
    return sides if has_key and not _has_one_label(data, row) else []


def collection_texts(data: Input, sides: list[SideTable]) -> list[ColumnSample]:
    """Returns doc_text and doc_title, for a test collection whose other columns are not among `sides`."""
    columns = []
    for side in (one for one in data.side_tables() if data.parts and not (sides or one.is_of_query)):
        rows = [row.values for row in itertools.islice(side.rows(), _FIRST_DOCUMENTS)]
        for name, usual in sorted(corpus.FIELDS.items()):
            filled = (own for row in rows for own, value in row.items() if value and names.fits(usual, own))
            columns += [ColumnSample(name, own, False, rows, []) for own in itertools.islice(filled, 1)]
    return columns


def _has_collection_texts(data: Input) -> bool:
    return bool(data.parts and data.parts.corpus and corpus.has_texts(data.parts.corpus, data.context()))


def _has_one_label(data: Input, row: Row) -> bool:
    """Whether a ranker's data has only positives. Without labels, a teacher is to order the lists."""
    label = data.args.label_column_name or names.usual_name("label_column_name", row.values)
    if label not in row.values:
        return not data.args.has_teacher
    labels = (repr(one) for row in rows_to_inspect(data) for one in cells.items_of(row.values.get(label)))
    first = next(labels, None)
    return all(one == first for one in labels)


def with_join_keys(args: DataArgs, sides: list[SideTable], present: Collection[str], row: Row) -> DataArgs:
    """Returns the arguments with the documents' key, and with a query that only a side table has."""
    for side in sides:
        if side.is_of_query and not (args.uid_column_name or args.query_column_name):
            raise no_key(side, row)
        if side.is_of_query and not args.query_column_name:
            has_text = side.source_of("query", side.first_names, "query")
            args = args.replace(query_column_name="query" if has_text else "")
        if not side.is_of_query and not args.doc_key_column_name:
            args = args.replace(doc_key_column_name=doc_key_among(present, side, [args.uid_column_name]))
            if not args.doc_key_column_name:
                raise no_key(side, row)
    return args
