"""Checks that the documents which `detext embed` encodes are not empty throughout."""

from collections.abc import Iterable, Iterator

from detext.ingest.inputs.input import Input
from detext.ingest.records.data_counts import DataCounts
from detext.ingest.records.empty_columns import check_filled, trained_shares
from detext.spec.model_spec import ModelSpec

Keyed = tuple[str, tuple[bytes, ...]]  # A key, and the values of its document's text and id columns.


def checked(documents: Iterable[Keyed], spec: ModelSpec, data: Input) -> Iterator[Keyed]:
    """Yields the documents, and after the last checks that the model's columns had values."""
    schema = spec.schema
    counts = DataCounts(schema, filled=dict.fromkeys(schema.doc_strings, 0))
    for key, document in documents:
        counts.records = counts.documents = counts.documents + 1
        for name, value in zip(counts.filled, document, strict=True):
            counts.filled[name] += bool(value.strip())
        yield key, document
    # Other columns are not embedded, so they count as unlearned.
    trained = {name: share * (name in counts.filled) for name, share in trained_shares(spec).items()}
    check_filled(counts, schema, trained, data.origin, data.reading().warn)
