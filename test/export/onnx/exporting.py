"""Helpers for the tests of ONNX exports."""

import numpy as np
from hypothesis import strategies as st

from detext.cli.main import main
from detext.export.onnx.folder import onnx_files
from detext.inference.onnx.backend import OnnxBackend
from detext.ingest.formats.row import Row
from detext.ingest.records.reader import RecordReader
from detext.model import weights
from detext.model.layers import Dropout
from detext.model.scorer import Scorer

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


def records_of(rows, spec):
    return [RecordReader(spec.schema, labelled=False).read(Row(row, "test")) for row in rows]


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

    def assert_equal_on(self, records):
        inputs = self.scorer.inputs_of(records)
        features = self.scorer.featurize(inputs)
        np.testing.assert_allclose(
            self.exported.scorer_inputs(records)["signals"], features.lexical, atol=1e-5, rtol=1e-5
        )
        expected = self.scorer.model(features, dropout=Dropout())
        np.testing.assert_allclose(self.exported.score(records), expected, atol=1e-4, rtol=1e-5)
