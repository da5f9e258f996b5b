"""The interface between a stored model and everything that uses it: lists in, scores out."""

from collections.abc import Mapping, Sequence
from typing import Protocol

import numpy as np

from detext.errors import DetextError
from detext.ingest.records.record import Record
from detext.objectives.clicks import Examination
from detext.spec.model_spec import ModelSpec
from detext.spec.towers import why_unsplittable


class Backend(Protocol):
    """Computes a trained model's scores. Once it is built, it must be safe to share between threads."""

    spec: ModelSpec
    examination: Examination | None  # The position bias of a model that learned from clicks.

    def score(self, records: Sequence[Record]) -> np.ndarray:
        """Returns scores, or a classifier's logits, for the N documents of the records: [N, outputs]."""


class SplitBackend(Protocol):
    """Computes a two-tower model's scores in two steps, so that documents can be encoded ahead of time."""

    spec: ModelSpec
    examination: Examination | None
    fingerprint: str  # Names the model in a file of its vectors.
    widths: dict[str, int]  # The width D of each kind of document vector, by name.

    def encode(self, columns: Mapping[str, Sequence[bytes]]) -> dict[str, np.ndarray]:
        """Turns the text and id columns of N documents into their vectors, each [N, fields or tokens, D]."""

    def score(self, records: Sequence[Record], vectors: Mapping[str, np.ndarray]) -> np.ndarray:
        """Returns [N, outputs] for records whose documents have these `vectors`."""


def by_column(documents: Sequence[tuple[bytes, ...]], names: list[str]) -> dict[str, tuple[bytes, ...]]:
    """Returns the columns of documents that are each a tuple of their values."""
    return dict(zip(names, zip(*documents, strict=True), strict=True))


def check_is_splittable(spec: ModelSpec) -> None:
    """Refuses a model whose documents cannot be encoded ahead of time."""
    if reason := why_unsplittable(spec):
        raise DetextError(reason)
    if not spec.schema.ranks:
        raise DetextError("This model is a classifier, and has no documents to encode ahead of time.")
