"""One battery for every loss. The oracles are plain loops over one list."""

import functools
import itertools

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from detext import DetextArg
from detext.args.flag import narrow
from detext.args.groups import BINARY, MULTICLASS, MULTILABEL
from detext.objectives.losses import LossConfig, batch_loss, classification_loss
from detext.objectives.ranking_losses import Lists
from detext.pipeline.batch import Batch, Features, Targets, Wide
from detext.pipeline.selection import with_positives
from detext.registry import RANKING_LOSSES
from test.ingest.reading import batch_of, source_of
from test.support import write_tfrecord

every_loss = pytest.mark.parametrize("name", RANKING_LOSSES)
every_classifier = pytest.mark.parametrize("task", [MULTICLASS, BINARY, MULTILABEL])

# Each list is (scores, labels).
LISTS = [([0.3, -1.2, 2.0, 0.7], [2, 0, 1, 0]), ([1.5, 0.3], [0, 1]), ([0.1, 0.4, -0.3], [3, 3, 1])]


def pairs(labels):
    return [(i, j) for i, j in itertools.permutations(range(len(labels)), 2) if labels[i] > labels[j]]


def ndcg(labels, ranks):
    ideal = sum((2**y - 1) / np.log2(1 + rank) for rank, y in enumerate(sorted(labels, reverse=True), 1))
    return sum((2**y - 1) / np.log2(1 + rank) for y, rank in zip(labels, ranks, strict=True)) / ideal


def swap_change(s, y, i, j):
    """The mean change in nDCG, over every ranking that the scores allow."""
    changes = []
    for ranks in map(list, itertools.permutations(range(1, len(s) + 1))):
        if all(ranks[a] < ranks[b] for a, b in pairs(s)):
            before = ndcg(y, ranks)
            ranks[i], ranks[j] = ranks[j], ranks[i]
            changes.append(abs(ndcg(y, ranks) - before))
    return np.mean(changes)


def smooth_ranks(s):
    return [0.5 + sum(1 / (1 + np.exp((own - other) / 0.1)) for other in s) for own in s]


def plackett_luce(s, y):
    rivals = ([s[i], *(s[j] for j in range(len(s)) if y[j] < y[i])] for i in range(len(s)))
    return sum(np.logaddexp.reduce(scores) - scores[0] for scores in rivals)


# Name → one list's (total, count).
ORACLES = {
    "softmax": lambda s, y: (np.sum(y * (np.logaddexp.reduce(s) - s)), np.sum(y > 0)),
    "pointwise": lambda s, y: (np.sum(np.logaddexp(0, s) - np.minimum(y, 1) * s), 1),
    "pairwise": lambda s, y: (sum(np.logaddexp(0, s[j] - s[i]) for i, j in pairs(y)), len(pairs(y))),
    "hinge": lambda s, y: (sum(max(0, 1 + s[j] - s[i]) for i, j in pairs(y)), len(pairs(y))),
    "lambdarank": lambda s, y: (
        sum(swap_change(s, y, i, j) * np.logaddexp(0, s[j] - s[i]) for i, j in pairs(y)),
        bool(pairs(y)),
    ),
    "approx_ndcg": lambda s, y: (1 - ndcg(y, smooth_ranks(s)), 1) if y.any() else (0, 0),
    "listmle": lambda s, y: (plackett_luce(s, y), bool(pairs(y))),
}


def oracle(name, lists, weights=None):
    each = np.array([ORACLES[name](np.array(s, float), np.array(y, float)) for s, y in lists], float)
    return each[:, 0] @ (weights or np.ones(len(lists))), each[:, 1].sum()


def pack(lists, weights=None):
    return Lists(
        tf.constant([score for scores, _ in lists for score in scores], tf.float32),
        tf.constant([label for _, labels in lists for label in labels], tf.float32),
        tf.constant([index for index, (scores, _) in enumerate(lists) for _ in scores], tf.int32),
        tf.constant(weights or [1.0] * len(lists), tf.float32),
    )


def with_gradient(loss_of, scores):
    with tf.GradientTape() as tape:
        tape.watch(scores)
        total, count = loss_of(scores)
    return total, count, tf.convert_to_tensor(tape.gradient(total, scores))


@functools.cache
def compiled(name):
    """As in training: one graph for batches of every size."""

    def loss(batch):
        return with_gradient(
            lambda scores: RANKING_LOSSES[name].compute(batch._replace(scores=scores)), batch.scores
        )

    specs = [tf.TensorSpec([None], kind) for kind in (tf.float32, tf.float32, tf.int32, tf.float32)]
    return tf.function(lambda *parts: loss(Lists(*parts)), specs, autograph=False)


def run(name, lists, weights=None):
    return [value.numpy() for value in compiled(name)(*pack(lists, weights)[:4])]


def arguments(**flags):
    usual = {"train_file": "t", "out_dir": "o", "task_type": "ranking", "label_column_name": "label"}
    return narrow(DetextArg(**usual | flags), LossConfig)


def run_batch(args, lists, weights=None, tasks=None):
    packed = pack(lists, weights)
    wide = Wide(packed.lists, tf.constant(tasks or [0] * len(lists), tf.int64), None, {})
    batch = Batch(Features(None, None, wide), Targets(packed.labels, packed.weights, {}))
    found = with_gradient(lambda scores: batch_loss(args, scores[:, None], batch), packed.scores)
    return [value.numpy() for value in found]


def test_every_choice_of_the_flag_has_a_loss_and_an_oracle():
    assert set(RANKING_LOSSES) == set(ORACLES)


documents = st.tuples(st.sampled_from([-2.0, -0.25, 0.0, 0.125, 1.5]), st.sampled_from([0, 0, 0.5, 1, 2, 4]))
one_list = st.lists(documents, min_size=1, max_size=4).map(lambda docs: tuple(zip(*docs, strict=True)))


@every_loss
@given(st.lists(st.tuples(one_list, st.sampled_from([0.0, 0.5, 1.0, 3.0])), min_size=1, max_size=3))
def test_weighted_value_equals_a_plain_loop(name, weighted):
    lists, weights = zip(*weighted, strict=True)
    assert run(name, lists, weights)[:2] == approx(oracle(name, lists, weights), rel=1e-5, abs=1e-5)


@every_loss
def test_gradient_equals_the_slope_of_the_plain_loop(name):
    scores, labels = np.array([0.3, 0.1, 0.45, 0.2]), [2, 0, 1, 0]
    rises = [
        oracle(name, [(scores + step, labels)])[0] - oracle(name, [(scores - step, labels)])[0]
        for step in np.eye(4) * 1e-6
    ]
    assert run(name, [(scores, labels)])[2] == approx(np.array(rises) / 2e-6, abs=1e-5)


@every_loss
@pytest.mark.parametrize("size", [1e4, 1e30])
def test_extreme_scores(name, size):
    right, wrong = ([size, -size, -size], [1, 0, 0]), ([-size, size, 0], [1, 0, 0])
    assert run(name, [right])[0] == approx(0, abs=1e-6)
    total, _, gradient = run(name, [right, wrong])
    assert 0.1 < total < np.inf and np.isfinite(gradient).all()


@every_loss
def test_huge_labels_do_not_overflow(name):
    total, _, gradient = run(name, [([0.1, 0.2, 0.3], [500, 499, 0])])
    assert 0 < total < np.inf and np.isfinite(gradient).all()


@every_loss
def test_no_positives(name):
    total, count, gradient = run(name, [([0.5, -1.0], [0, 0]), ([2.0], [0])])
    if name == "pointwise":
        assert total > 0 and count == 2 and (gradient > 0).all()
    else:
        assert (total, count, *gradient) == (0, 0, 0, 0, 0)


@every_loss
def test_one_document(name):
    total, _, gradient = run(name, [([0.0], [1])])
    assert [total, *gradient] == approx([np.log(2), -0.5] if name == "pointwise" else [0, 0], abs=1e-6)


@pytest.mark.parametrize("name", ["pairwise", "hinge", "lambdarank", "listmle"])
def test_no_ordered_pair(name):
    total, count, gradient = run(name, [([0.5, -1.0], [2, 2]), ([1.0, 3.0], [1, 1])])
    assert total == count == 0 and not gradient.any()


@every_loss
def test_a_weight_scales_its_own_list_only(name):
    weighted = run(name, LISTS, [2.0, 0.0, 1.0])[2]
    assert weighted == approx(run(name, LISTS)[2] * np.repeat([2, 0, 1], [4, 2, 3]), abs=1e-6)


@every_loss
def test_neighbouring_lists_change_nothing(name):
    lists = [*LISTS, ([900.0, -900.0], [40, 0]), ([-900.0, -900.0], [0, 1])]
    totals, counts, gradients = zip(*(run(name, [one]) for one in lists), strict=True)
    total, count, gradient = run(name, lists)
    assert (total, count) == approx((sum(totals), sum(counts)), rel=1e-5)
    assert gradient == approx(np.concatenate(gradients), abs=1e-5)


@every_loss
@pytest.mark.parametrize("scores", [[0.3, -1.2, 2.0, 0.7], [1, 0, 0, 0], [0, 0, 0, 0]])
def test_document_order_changes_nothing(name, scores):
    scores, labels = np.array(scores), np.array([2, 0, 1, 0])
    total, count, gradient = run(name, [(scores, labels)])
    for order in map(list, itertools.permutations(range(4))):
        moved = run(name, [(scores[order], labels[order])])
        assert [*moved[:2], *moved[2]] == approx([total, count, *gradient[order]], abs=1e-5)


def test_listmle_beside_longer_lists():
    short = ([1.5, 0.3], [2, 1])
    total, _, gradient = run("listmle", [short])
    assert total == approx(0.2633, abs=1e-4)
    total, _, beside = run("listmle", [LISTS[0], short, LISTS[2]], [0.0, 1.0, 0.0])
    assert total == approx(0.2633, abs=1e-4) and beside[4:6] == approx(gradient)


@every_loss
def test_padding_is_left_out(name):
    padded = [([9.0, *scores, -9.0], [-1, *labels, -1]) for scores, labels in LISTS]
    total, count, gradient = run_batch(arguments(ltr_loss_fn=name), padded)
    is_real = np.concatenate([labels for _, labels in padded]) >= 0
    assert (total, count) == approx(oracle(name, LISTS), rel=1e-5)
    assert gradient[is_real] == approx(run(name, LISTS)[2], abs=1e-6) and not gradient[~is_real].any()


@every_loss
def test_a_batch_of_nothing_but_padding(name):
    total, _, gradient = run_batch(arguments(ltr_loss_fn=name), [([1.0, 2.0], [-1, -1])])
    assert total == 0 and not gradient.any()


@pytest.mark.parametrize(("task_weights", "shares"), [([1, 3], [0.75, 0.25, 0.75]), ([], [0.5] * 3)])
def test_task_weights_are_normalised_and_multiply_list_weights(task_weights, shares):
    args = arguments(task_id_column_name="task", task_ids=[7, 2], task_weights=task_weights)
    found = run_batch(args, LISTS, [1.0, 2.0, 4.0], tasks=[2, 7, 2])
    assert found[:2] == approx(oracle("softmax", LISTS, list(np.multiply(shares, [1, 2, 4]))), rel=1e-5)


@every_loss
def test_the_filter_drops_only_what_changes_nothing(name, tmp_path):
    lists = [([1.0], [0]), LISTS[0], ([0.2, 0.9], [0, 0]), ([0.4, 0.1], [0, -1]), ([0.5, 0.6], [0.5, 0])]
    rows = [
        {"text": ["a"] * len(y), "label": list(map(float, y)), "weight": float(n)}
        for n, (_, y) in enumerate(lists)
    ]
    args, source = arguments(ltr_loss_fn=name), source_of(write_tfrecord(tmp_path / "a", rows), tmp_path)
    kept = with_positives(batch_of(source), source.counts.schema).list_column("weight").astype(int).tolist()
    assert kept == [0, 1, 4] and args.compares_documents == (name != "pointwise")
    if name == "pointwise":
        return
    whole, fewer = run_batch(args, lists), run_batch(args, [lists[index] for index in kept])
    is_kept = np.isin(pack(lists).lists, kept)
    assert fewer[:2] == approx(whole[:2]) and fewer[2] == approx(whole[2][is_kept])
    assert not whole[2][~is_kept].any()


def test_the_filter_is_not_for_a_classifier():
    assert not arguments(task_type=MULTICLASS).compares_documents


# Task → logits, labels, and each example's loss.
CLASSIFIERS = {
    MULTICLASS: (np.log([[1, 1, 2], [1, 3, 4], [1, 1, 1]]), [2, 0, 1], np.log([2, 8, 3])),
    BINARY: (np.log([[1], [3], [3]]), [1, 0, 1], np.log([2, 4, 4 / 3])),
    MULTILABEL: (np.log([[1, 3], [3, 3], [7, 1]]), [[1, 0], [0, 0], [0, 1]], np.log([8, 16, 16]) / 2),
}


def classify(task, logits, labels, weights):
    logits, labels, weights = (tf.constant(np.float32(values)) for values in (logits, labels, weights))
    found = with_gradient(lambda logits: classification_loss(task, logits, labels, weights), logits)
    return [value.numpy() for value in found]


@every_classifier
def test_classification_by_hand(task):
    logits, labels, losses = CLASSIFIERS[task]
    total, count, gradient = classify(task, logits, labels, [1, 1, 1])
    assert (total, count) == approx((losses.sum(), 3))
    total, count, weighted = classify(task, logits, labels, [2, 0, 0.5])
    assert (total, count) == approx((losses @ [2, 0, 0.5], 2))
    assert weighted == approx(gradient * [[2], [0], [0.5]])


@every_classifier
def test_one_example_alone_gets_the_gradient_that_it_gets_in_a_batch(task):
    logits, labels, losses = CLASSIFIERS[task]
    total, _, gradient = classify(task, logits[1:2], labels[1:2], [1])
    assert total == approx(losses[1])
    assert gradient[0] == approx(classify(task, logits, labels, [1, 1, 1])[2][1])


@every_classifier
def test_extreme_logits(task):
    logits, labels, _ = CLASSIFIERS[task]
    total, _, gradient = classify(task, logits * 1e30, labels, [1, 1, 1])
    assert 1e29 < total < np.inf and np.isfinite(gradient).all()
