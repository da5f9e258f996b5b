"""Each family, pooling and tokenizer in ONNX, against TensorFlow and against sentence-transformers."""

import numpy as np
import pytest

from detext.export.onnx.int8 import by_text
from test.export.onnx.exporting import Pair, lists_from
from test.pretrained.tiny_models import FAMILIES, LISTS, TINY_RANKER, pretrained, read_by

pytestmark = pytest.mark.xdist_group("bert")


@pytest.mark.parametrize("name", [*FAMILIES, "modern_biased", "distilled", "added_tokens"])
def test_a_familys_token_vectors_are_tensorflows(name, oracle, tmp_path):
    pair = Pair(pretrained(tmp_path, oracle[name][0], emb_sim_func=["inner", "maxsim"]), noise=0.02)
    pair.assert_equal_on(lists_from(LISTS, pair.spec))


@pytest.mark.parametrize("name", read_by("sentences"))
def test_a_bi_encoder_ranks_by_pytorchs_cosines(name, oracle, tmp_path):
    place, (queries, documents) = oracle[name]
    pair = Pair(pretrained(tmp_path, place))
    scores = pair.exported.score(lists_from(LISTS, pair.spec))[:, 0]
    np.testing.assert_allclose(scores / 20, np.inner(queries, documents).ravel(), atol=1e-5)


@pytest.mark.parametrize("name", read_by("pairs", "cross_encoder"))
def test_a_cross_encoder_has_pytorchs_scores(name, oracle, tmp_path):
    place, expected = oracle[name]
    pair = Pair(pretrained(tmp_path, place))
    lists = lists_from(LISTS, pair.spec)
    np.testing.assert_allclose(pair.exported.score(lists)[:, 0], expected, atol=1e-4)
    least = 0.995 if name == TINY_RANKER else 0.9
    assert np.corrcoef(pair.in_onnx(by_text).score(lists)[:, 0], expected)[0, 1] > least
