import numpy as np
import pytest
import tensorflow as tf

from detext.model.deep import _padded
from detext.model.interactions import Shape, Sides
from detext.registry import INTERACTIONS
from test.model.formulas import assert_same, packed

LISTS = [0, 0, 1, 1]
# Two fields on each side, as rows of a table of token vectors.
ASKING = [[[0, 1], []], [[2], [3, 0, 0]]]
DOCS = [[[1, 2, 3], [], [0], [4, 4]], [[4], [0, 1], [2], [3]]]


def cosine(left, right):
    return tf.reduce_sum(left * right) / (tf.norm(left) * tf.norm(right))


def maxsim(cosines):
    return [tf.reduce_max(cosines) if cosines else 0.0]


def knrm(cosines):
    kernels = [(1.0, 0.001), *((mean, 0.1) for mean in np.linspace(0.9, -0.9, 10).tolist())]
    counts = [
        sum((tf.exp(-((c - mean) ** 2) / (2 * width**2)) for c in cosines), 0.0) for mean, width in kernels
    ]
    return [tf.math.log(1 + count) for count in counts]


ON_VECTORS = {
    "inner": lambda asking, docs: [cosine(a, d)[None] for a in asking for d in docs],
    "hadamard": lambda asking, docs: [a * d for a in asking for d in docs],
    "diff": lambda asking, docs: [a - d for a in asking for d in docs],
    "concat": lambda asking, docs: [*docs, *asking],
}
ON_TOKENS = {"maxsim": maxsim, "knrm": knrm}


def variable(*shape):
    return tf.Variable(np.random.default_rng(shape).normal(size=shape).astype(np.float32))


def test_every_interaction_has_a_formula_here():
    assert {*ON_VECTORS, *ON_TOKENS} == INTERACTIONS.keys()
    assert {name for name, one in INTERACTIONS.items() if one.on_tokens} == {*ON_TOKENS}


@pytest.mark.parametrize("name", ON_VECTORS)
def test_on_vectors(name):
    asking, docs = variable(4, 2, 5), variable(4, 3, 5)

    def plain():
        return tf.stack([tf.concat(ON_VECTORS[name](list(asking[i]), list(docs[i])), 0) for i in range(4)])

    sides = Sides(asking, docs, [], [], tf.constant(LISTS))
    assert_same(lambda: INTERACTIONS[name].compute(sides), plain, [asking, docs])
    assert INTERACTIONS[name].width(Shape(2, 3, 5, 0)) == plain().shape[1]


@pytest.mark.parametrize("name", ON_TOKENS)
def test_on_tokens(name):
    # The exact-match kernel is so narrow that it magnifies rounding, so the sides have tables of their own.
    left, right, pool = variable(5, 3), variable(6, 3), ON_TOKENS[name]

    def pair(query, doc):
        pooled = [tf.stack(pool([cosine(left[q], right[d]) for d in doc])) for q in query]
        return tf.reduce_mean(pooled, 0) if pooled else tf.stack(pool([]))

    def plain():
        rows = [[pair(a[owner], d[doc]) for a in ASKING for d in DOCS] for doc, owner in enumerate(LISTS)]
        return tf.stack([tf.concat(row, 0) for row in rows])

    def ours():
        asking, docs = (
            [
                _padded(field.with_values(tf.gather(table, field.values)), 0, tf.range(field.nrows))
                for field in map(packed, side)
            ]
            for table, side in ((left, ASKING), (right, DOCS))
        )
        return INTERACTIONS[name].compute(Sides(None, None, asking, docs, tf.constant(LISTS)))

    assert_same(ours, plain, [left, right])
    assert INTERACTIONS[name].width(Shape(2, 2, 3, 4)) == plain().shape[1]


def test_knrms_first_kernel_counts_exact_matches():
    query, doc = (packed([ids]) for ids in ([0], [0, 1, 0]))
    query, doc = (
        _padded(
            field.with_values(tf.gather([[3.0, 1.0], [3.0, 2.0]], field.values)), 0, tf.range(field.nrows)
        )
        for field in (query, doc)
    )
    pooled = INTERACTIONS["knrm"].compute(Sides(None, None, [query], [doc], tf.constant([0])))
    assert float(pooled[0, 0]) == pytest.approx(np.log(3), abs=1e-4)
