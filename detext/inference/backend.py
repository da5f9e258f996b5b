"""The interface between a stored model and everything that uses it: lists in, scores out."""

from collections.abc import Mapping, Sequence
from typing import Protocol

import numpy as np

from detext.ingest.records.record import Record
from detext.objectives.clicks import Examination
from detext.spec.model_spec import ModelSpec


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
