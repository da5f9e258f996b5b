"""Checks that the documents which `detext embed` encodes are not empty throughout."""

from collections.abc import Iterable, Iterator

from detext.ingest.inputs.input import Input
from detext.ingest.records.census import Census
from detext.ingest.records.empty_columns import check_filled, trained_shares
from detext.spec.model_spec import ModelSpec

Keyed = tuple[str, tuple[bytes, ...]]  # A key, and the values of its document's text and id columns.


def checked(documents: Iterable[Keyed], spec: ModelSpec, data: Input) -> Iterator[Keyed]:
    """Yields the documents, and after the last checks that the model's columns had values."""
    schema = spec.schema
    census = Census(schema, filled=dict.fromkeys(schema.doc_strings, 0))
    for key, document in documents:
        census.records = census.documents = census.documents + 1
        for name, value in zip(census.filled, document, strict=True):
            census.filled[name] += bool(value.strip())
        yield key, document
    # Other columns are not embedded, so they count as unlearned.
    trained = {name: share * (name in census.filled) for name, share in trained_shares(spec).items()}
    check_filled(census, schema, trained, data.origin, data.reading().warn)
