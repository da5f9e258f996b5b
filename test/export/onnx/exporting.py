"""Helpers that hold the exports' twins against the trained model."""

import functools

import numpy as np
import tensorflow as tf
from hypothesis import strategies as st

from detext.cli.main import main
from detext.export.onnx.folder import onnx_files
from detext.export.saved_model.featurizer.featurizer import Featurizer
from detext.export.saved_model.token_inputs import tokenized_columns
from detext.features.fields import PAIR
from detext.inference.onnx.backend import OnnxBackend
from detext.ingest.formats.row import Row
from detext.ingest.records.reader import RecordReader
from detext.ingest.records.tabulating import lists_of
from detext.model import weights
from detext.model.layers import Dropout
from detext.model.scorer import Scorer
from detext.pipeline.batch import Inputs
from detext.pipeline.tensors import wide_of

_BITS = [
    *"abAB  \t\n.-_$1é\u0301đİßΣ한ᄒ ร้ำ東カ゛كِ\u200b\u00a0\u2003\ufb01🩷𠀀\0",
    "red ",
    "lamp ",
    "2020 ",
    "[SEP]",
]
TEXTS = st.lists(st.sampled_from(_BITS) | st.characters(codec="utf-8"), max_size=12).map("".join)


def export(model_dir, folder, *flags):
    main(["export", f"--model_dir={model_dir}", "--format=onnx", f"--output_dir={folder}", *flags])
    return folder


def lists_from(rows, spec):
    reader = RecordReader(spec.schema, labelled=False)
    return lists_of([reader.read(Row(row, "test")) for row in rows], spec.schema)


class Pair:
    """A model in TensorFlow and in ONNX. `noise` moves its weights, since many start at zero."""

    def __init__(self, built, noise=0.0):
        rng, self.scorer = np.random.default_rng(0), Scorer(built.spec)
        stored = weights.read(built.variables)
        self.scorer.load(
            {name: one + rng.normal(0, noise, one.shape).astype("f") for name, one in stored.items()}
        )
        self.spec, self.exported = built.spec, self.in_onnx()

    def in_onnx(self, int8=None):
        return OnnxBackend(onnx_files(self.scorer, int8), "The export")

    @functools.cached_property
    def _graph_featurizer(self):
        return Featurizer(self.spec)

    def assert_equal_on(self, lists):
        """ONNX's scores are the network's, and the SavedModel's featurizer gives the network's inputs."""
        features = self.scorer.features(lists)
        expected = self.scorer.model(features, dropout=Dropout())
        np.testing.assert_allclose(self.exported.score(lists), expected, atol=1e-4, rtol=1e-5)
        graph, inputs = self._graph_featurizer, raw_inputs(lists, self.spec.schema)
        np.testing.assert_allclose(graph.signals(inputs), features.signals, atol=1e-5, rtol=1e-5)
        np.testing.assert_allclose(graph.scaled(inputs.wide).dense, features.wide.dense, atol=1e-6, rtol=1e-6)
        if self.scorer.model.deep and not tokenized_columns(self.spec):
            assert by_row(graph.fields(inputs.strings, inputs.wide.lists)) == by_row(features.fields)


def raw_inputs(lists, schema):
    strings = {name: lists.list_column(name) for name in schema.list_strings}
    strings |= {name: lists.column(name) for name in schema.doc_strings}
    tensors = {name: tf.constant(one.to_pylist(), tf.string) for name, one in strings.items()}
    return Inputs(tensors, wide_of(lists, lists.dense(schema), schema))


def by_row(fields):
    """The tokens and the ids of each row, by column."""
    tokens, places, ids = fields
    tokens = {name: one.take(places.get(name, places.get(PAIR))) for name, one in tokens.items()}
    return [{name: one.ragged().to_list() for name, one in part.items()} for part in (tokens, ids)]
