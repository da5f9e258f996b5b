"""The interface between a stored model and everything that uses it: lists in, scores out."""

from collections.abc import Mapping
from typing import Protocol

import numpy as np

from detext.data.lists import Lists
from detext.data.packed import Packed
from detext.data.table import Table
from detext.objectives.clicks import Examination
from detext.spec.model_spec import ModelSpec


class Backend(Protocol):
    """Computes a trained model's scores. Once it is built, it must be safe to share between threads."""

    spec: ModelSpec
    examination: Examination | None  # The position bias of a model that learned from clicks.

    def score(self, lists: Lists) -> np.ndarray:
        """Returns scores, or a classifier's logits, for the N documents of the lists: [N, outputs]."""

    def prepare(self, documents: Table) -> None:
        """Does now the work on a catalogue for which its first request would otherwise wait."""


class SplitBackend(Backend, Protocol):
    """Can also score in two steps, so that documents are encoded ahead of time."""

    # The width D of each kind of document vector, by name. Empty if none can be used: without an encoder,
    # with a cross-encoder, or where the network has no share in the score.
    widths: dict[str, int]

    @property
    def fingerprint(self) -> str:
        """Names the model in a file of its vectors."""

    def encode(self, documents: Table, rows: np.ndarray) -> dict[str, Packed]:
        """Returns the vectors of each kind: for each of these rows, [fields or tokens, D]."""

    def score(self, lists: Lists, vectors: Mapping[str, np.ndarray] | None = None) -> np.ndarray:
        """Returns [N, outputs]. `vectors` are the documents', each [N, fields or longest, D]."""
