"""Refuses, or warns of, a column that a model has learned from and that is empty throughout an input."""

from collections.abc import Callable, Mapping

from detext.errors import DetextError, brief
from detext.ingest.records.data_counts import DataCounts
from detext.spec.model_spec import ModelSpec
from detext.spec.schema import Schema

_FEW_RECORDS = 10  # Fewer than this may all lack an id or a number by chance.
_NEARLY_ALL = 0.99
_UNKNOWN = 0.5

Shares = Mapping[str, float]  # For each feature column, the share of the training records that had a value.


def trained_shares(spec: ModelSpec) -> Shares:
    """Returns the model's shares or, for an older one, what its statistics show: 0, 1, or else a half."""
    if spec.filled:
        return spec.filled
    schema, known, scale = spec.schema, spec.vocabularies, spec.dense_scale
    shares = dict.fromkeys(
        [*schema.list_strings, *schema.doc_strings, *schema.dense, *schema.all_sparse], _UNKNOWN
    )
    shares |= {name: 0.0 for name, length in known.corpus.mean_lengths.items() if not length}
    if schema.query:
        shares[schema.query] = 1.0
    if len(schema.ids) == 1 and schema.doc_ids and known.ids and not spec.args.vocab_file_for_id_ftr:
        shares[schema.ids[0]] = float(len(known.ids) > 1)  # The first stands for unknown ids.
    if scale and not spec.args.std_file:
        owners = [name for name, width in schema.dense.items() for _ in range(width)]
        gaps = set(scale.often_missing)
        shares |= {name: 1.0 for feature, name in enumerate(owners) if feature not in gaps}
    return shares


def lacking_group(schema: Schema, of_docs: list[str], present: set[str]) -> list[str]:
    """Returns all of a document's columns, or else its texts and ids, if not one of them is `present`."""
    return next((group for group in (of_docs, schema.doc_strings) if group and present.isdisjoint(group)), [])


def check_filled(
    counts: DataCounts, schema: Schema, trained: Shares, origin: str, warn: Callable[[str], None]
) -> None:
    """Raises if the model needs a column that `counts` found empty, and warns if it can do without."""
    empty = [name for name, share in trained.items() if share and not counts.filled.get(name)]
    if needed := _needed(empty, counts, schema, trained):
        join = " join it with --corpus_file or --queries_file," * bool(schema.kinds)
        raise DetextError(
            f"{_described(needed, origin)} empty throughout, and the model needs it."
            f"{_shares(needed, trained)} Fill it in,{join} or train a model without it."
        )
    if empty:
        shares = _shares(empty, trained)
        warn(f"{_described(empty, origin)} empty throughout, though the model reads it.{shares}")


def _needed(empty: list[str], counts: DataCounts, schema: Schema, trained: Shares) -> list[str]:
    """Returns the `empty` columns that the model cannot do without.

    Those are all its texts of a document, or all that it knows of one, or the query, or what training
    nearly always had. One text can stand in for another, and one empty document or query is no pattern.
    """
    texts = schema.doc_text if sum(trained[name] for name in schema.doc_text) >= 0.5 else []  # Not rare ones.
    for group in (texts, [*schema.doc_strings, *schema.dense, *schema.all_sparse]):
        learned = [name for name in group if trained[name]]
        if learned and counts.documents > 1 and set(learned) <= set(empty):
            return learned
    usual = [name for name in empty if trained[name] >= _NEARLY_ALL and name not in schema.doc_text]
    return [name for name in usual if counts.records >= (2 if name == schema.query else _FEW_RECORDS)]


def _shares(columns: list[str], trained: Shares) -> str:
    share = trained[columns[0]]
    is_known = len(set(columns)) == 1 and share != _UNKNOWN
    return f" It is 100% missing, against {1 - share:.0%} in training." if is_known else ""


def _described(columns: list[str], origin: str) -> str:
    columns = list(dict.fromkeys(columns))
    if len(columns) == 1:
        return f"{origin}, column {columns[0]!r}: it is"
    return f"{origin}: each of the columns {brief(columns)} is"
