"""Scores a batch with one feature at a time shuffled, for the report's permutation importance."""

from typing import TypeVar

import numpy as np
import tensorflow as tf

from detext.ingest.records.record import Record
from detext.model.scorer import Scorer
from detext.objectives.metrics import finite
from detext.pipeline.batch import Features, Inputs
from detext.report.importance import Feature
from detext.spec.signals import mentionable_columns, related_columns

Batched = TypeVar("Batched", Inputs, Features)


def score_shuffled(scorer: Scorer, records: list[Record], shuffled: list[Feature]) -> list[np.ndarray]:
    """Returns the outputs [N, outputs] with each of the features shuffled. The batch is parsed only once."""
    inputs = scorer.inputs_of(records)
    features = scorer.featurize(inputs)
    related = {name for pair in related_columns(scorer.schema) for name in pair}
    related.update(mentionable_columns(scorer.schema) if scorer.lexical_columns else [])

    def with_shuffled(feature: Feature) -> Features:
        if feature.numbers and feature.column in related:
            return scorer.featurize(_shuffle_dense(inputs, feature.numbers))
        if feature.numbers:
            return _shuffle_dense(features, feature.numbers)
        if feature.column in features.wide.sparse:
            return _shuffle_sparse(features, feature.column)
        return scorer.featurize(_shuffle_strings(inputs, feature.column))

    return [finite(scorer.forward(with_shuffled(feature))) for feature in shuffled]


def _derangement(count: int) -> np.ndarray:
    """Returns a permutation that leaves nothing in its place."""
    cycle = np.random.default_rng(count).permutation(count)
    return np.roll(cycle, 1)[np.argsort(cycle)].astype(np.int32)


def _shuffle_strings(inputs: Inputs, column: str) -> Inputs:
    values = inputs.strings[column]
    return inputs._replace(strings=inputs.strings | {column: tf.gather(values, _derangement(len(values)))})


def _shuffle_dense(features: Batched, numbers: slice) -> Batched:
    dense = features.wide.dense.numpy().copy()
    dense[:, numbers] = dense[_derangement(len(dense)), numbers]
    return features._replace(wide=features.wide._replace(dense=tf.constant(dense)))


def _shuffle_sparse(features: Features, column: str) -> Features:
    wide, entries = features.wide, features.wide.sparse[column]
    entries = entries._replace(docs=tf.gather(_derangement(len(wide.lists)), entries.docs))
    return features._replace(wide=wide._replace(sparse=wide.sparse | {column: entries}))
