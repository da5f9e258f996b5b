"""The hash by which stored document vectors and cached teacher scores name their model."""

import hashlib
from collections.abc import Iterable

import numpy as np

from detext.spec.dense_scale import DenseScale, RankScale
from detext.spec.model_spec import ModelSpec

# The hashed text is part of format 1. Any change to it makes models refuse their own stored vectors.
_VOCABULARIES = (
    "Vocabularies(tokens={!r}, wordpiece={}, ids={!r}, "
    "corpus=Corpus(documents={!r}, frequencies={!r}, mean_lengths={!r}))"
)
_DENSE_SCALE = "DenseScale(knees={!r}, means={!r}, deviations={!r}, often_missing={!r})"


def fingerprint(spec: ModelSpec, weights: Iterable[np.ndarray]) -> str:
    """Returns a SHA-256 of the vocabularies, the dense scale, how texts are read, and the weights."""
    known, corpus, scale = spec.vocabularies, spec.vocabularies.corpus, spec.dense_scale
    options = known.tokenizer and ", ".join(f"{k}={v!r}" for k, v in known.tokenizer.options.items())
    tokenizer = options and f"WordPieceOptions({options})"
    vocabularies = _VOCABULARIES.format(
        known.tokens, tokenizer, known.ids, corpus.documents, corpus.frequencies, corpus.mean_lengths
    )
    dense = scale and _scale_text(scale)
    hashed = hashlib.sha256(f"{vocabularies}{dense}{spec.network.max_len}".encode())
    if spec.transformer and (spec.network.query_prefix or spec.network.doc_prefix):
        hashed.update(repr([spec.network.query_prefix, spec.network.doc_prefix]).encode())
    if (shape := spec.transformer) and (shape.query_length or shape.document_length or shape.keeps_end):
        hashed.update(repr([shape.query_length, shape.document_length, shape.keeps_end]).encode())
    for values in weights:
        hashed.update(values.data)
    return hashed.hexdigest()


def _scale_text(scale: DenseScale) -> str:
    if isinstance(scale, RankScale):
        return repr([scale.knots, scale.levels, scale.spreads, scale.outlying, scale.often_missing])
    return _DENSE_SCALE.format(scale.knees, scale.means, scale.deviations, scale.often_missing)
