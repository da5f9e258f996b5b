import itertools

import numpy as np
import pytest
import pytrec_eval
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from sklearn import metrics as sklearn

from detext import DetextError
from detext.args.groups import BINARY, MULTICLASS, MULTILABEL, RANKING
from detext.args.metric_names import DEFAULT_METRICS, METRICS
from detext.objectives.metrics import MetricAccumulator, ScoredBatch
from detext.registry import CLASS_METRICS, RANKING_METRICS

ALL = [*RANKING_METRICS, *(f"{name}@2" for name in RANKING_METRICS), "auc"]


def tally(lists, names, batch_size=1000):
    """Each list is (scores, labels)."""
    found = MetricAccumulator(RANKING, names)
    for start in range(0, len(lists), batch_size):
        scores, labels = zip(*lists[start : start + batch_size], strict=True)
        owners = np.repeat(np.arange(len(scores), dtype=np.int32), list(map(len, scores)))
        found.add(
            ScoredBatch(
                np.float32(np.concatenate(scores))[:, None], np.float32(np.concatenate(labels)), owners, {}
            )
        )
    return found


def value(name, *lists):
    return tally(lists, [name]).result().metrics[name]


def random_lists(count):
    rng = np.random.default_rng(0)
    return [
        (rng.integers(0, 4, size), rng.choice([0, 0, 0, 1, 2], size)) for size in rng.integers(1, 9, count)
    ]


def test_every_metric_name_has_a_function():
    assert set(METRICS[RANKING]) == {*RANKING_METRICS, "auc", "teacher_agreement"}
    assert set(METRICS[MULTICLASS]) == set(CLASS_METRICS)
    for task, names in DEFAULT_METRICS.items():
        assert {name.partition("@")[0] for name in names} <= set(METRICS[task])


@st.composite
def untied_list(draw):
    labels = draw(st.lists(st.sampled_from([0, 0, 1, 2, 4]), min_size=1, max_size=12).filter(any))
    return draw(st.permutations(range(len(labels)))), labels


def trec(measure, lists, gain=int):
    def numbered(rows, convert):
        return {
            str(n): {str(doc): convert(item) for doc, item in enumerate(row)} for n, row in enumerate(rows)
        }

    scores, labels = zip(*lists, strict=True)
    found = pytrec_eval.RelevanceEvaluator(numbered(labels, gain), {measure}).evaluate(
        numbered(scores, float)
    )
    return np.array([found[str(n)][measure.replace(".", "_")] for n in range(len(lists))])


@given(st.lists(untied_list(), min_size=1, max_size=4), st.integers(1, 14))
def test_ranking_metrics_equal_trec_eval(lists, k):
    sizes = np.array([len(labels) for _, labels in lists])
    reciprocal = trec("recip_rank", lists)
    expected = {
        "ndcg": trec("ndcg", lists, gain=lambda label: 2**label - 1),
        f"ndcg@{k}": trec(f"ndcg_cut.{k}", lists, gain=lambda label: 2**label - 1),
        "traditional_ndcg": trec("ndcg", lists),
        f"traditional_ndcg@{k}": trec(f"ndcg_cut.{k}", lists),
        "map": trec("map", lists),
        f"map@{k}": trec(f"map_cut.{k}", lists),
        "mrr": reciprocal,
        f"mrr@{k}": reciprocal * (reciprocal >= 1 / k),
        "precision": trec("set_P", lists),
        f"precision@{k}": trec(f"P.{k}", lists) * k / np.minimum(k, sizes),  # trec_eval always divides by k.
        "recall": trec("set_recall", lists),
        f"recall@{k}": trec(f"recall.{k}", lists),
    }
    means = {name: values.mean() for name, values in expected.items()}
    assert tally(lists, list(expected)).result().metrics == approx(means)


def allowed_orders(scores, labels):
    """The labels from the top down, in each order that the scores allow."""
    for order in itertools.permutations(range(len(scores))):
        if all(scores[above] >= scores[below] for above, below in itertools.pairwise(order)):
            yield [labels[doc] for doc in order]


documents = st.tuples(st.integers(0, 2), st.sampled_from([0, 0, 0.5, 1, 2, 3, 6]))
tied_list = st.lists(documents, min_size=2, max_size=6).map(lambda docs: tuple(zip(*docs, strict=True)))


@given(tied_list, st.integers(1, 6))
def test_a_tie_gives_the_mean_over_all_orders(tied, k):
    names = [name + cutoff for name in RANKING_METRICS for cutoff in ("", f"@{k}")]
    orders = [(range(len(labels), 0, -1), labels) for labels in allowed_orders(*tied)]
    assert tally([tied], names).result().metrics == approx(tally(orders, names).result().metrics)


@given(tied_list.filter(lambda tied: any(tied[1])), st.integers(1, 6))
def test_li_mrr_is_the_best_label_over_its_rank(tied, k):
    best = [max(y / rank for rank, y in enumerate(labels[:k], 1)) for labels in allowed_orders(*tied)]
    assert value(f"li_mrr@{k}", tied) == approx(np.mean(best))


@pytest.mark.parametrize("labels", [[1, 0], [0, 1]])
def test_file_order_does_not_break_a_tie(labels):
    assert value("mrr", ([0, 0], labels)) == approx(0.75)


def test_a_long_tie_does_not_overflow():
    tied = ([0] * 3000, [1] + [0] * 2999)
    assert value("mrr", tied) == approx(np.mean(1 / np.arange(1, 3001)))
    assert value("recall@300", tied) == approx(0.1)


def test_the_two_gains():
    ranked = ([3, 2, 1], [1, 4, 0])
    assert (value("ndcg", ranked), value("traditional_ndcg", ranked)) == approx((0.669, 0.761), abs=5e-4)


def test_a_huge_label_does_not_overflow():
    assert value("ndcg", ([1, 2], [5000, 0])) == approx(1 / np.log2(3))


def test_a_list_with_nothing_relevant_is_left_out_and_counted():
    found = tally([([1, 2], [0, 0]), ([1, 2], [1, 0])], ["ndcg"]).result()
    assert (found.metrics["ndcg"], found.lists, found.left_out) == (approx(0.631, abs=5e-4), 2, 1)


@pytest.mark.parametrize("labels", [[0, 0], [-1, -1]])
def test_no_metric_is_defined_without_a_relevant_document(labels):
    found = tally([([1, 2], labels)], ALL).result()
    assert found.metrics == dict.fromkeys(ALL) and found.left_out == 1


def test_padding_is_left_out():
    lists = random_lists(20)
    padded = [([9, *scores, 2], [-1, *labels, -1]) for scores, labels in lists]
    assert tally(padded, ALL).result() == tally(lists, ALL).result()


@pytest.mark.parametrize("batch_size", [1, 7, 32])
def test_batch_size_changes_no_digit(batch_size):
    lists = random_lists(70)
    assert tally(lists, ALL, batch_size).result() == tally(lists, ALL).result()


def test_shares_of_several_processes_give_the_whole():
    lists, others = random_lists(30), []
    for share in (lists[1::2], []):
        tally(share, ALL).result(lambda own: others.append(own) or others)
    assert tally(lists[::2], ALL).result(lambda own: [*others, own]) == tally(lists, ALL).result()


def test_no_records_is_an_error():
    with pytest.raises(DetextError, match="no records"):
        MetricAccumulator(RANKING, ["map"]).result()


def test_ranking_auc_pools_all_documents():
    lists = random_lists(30)
    scores, labels = map(np.concatenate, zip(*lists, strict=True))
    assert value("auc", *lists) == approx(sklearn.roc_auc_score(labels >= 1, scores))


def classify(task, logits, labels, names=None):
    found = MetricAccumulator(task, names or list(METRICS[task]))
    for rows in np.array_split(np.arange(len(labels)), 3):
        found.add(ScoredBatch(np.float32(logits)[rows], np.float32(labels)[rows], np.arange(len(rows)), {}))
    return found.result().metrics


def by_scikit_learn(labels, chosen, average):
    return {
        "accuracy": sklearn.accuracy_score(labels, chosen),
        "precision": sklearn.precision_score(labels, chosen, average=average),
        "recall": sklearn.recall_score(labels, chosen, average=average),
        "f1": sklearn.f1_score(labels, chosen, average=average),
        "macro_f1": sklearn.f1_score(labels, chosen, average="macro"),
    }


@pytest.fixture(params=range(3))
def rng(request):
    return np.random.default_rng(request.param)


def test_multiclass_equals_scikit_learn(rng):
    logits, labels = rng.normal(size=(60, 4)), rng.integers(0, 4, 60)
    found = classify(MULTICLASS, logits, labels)
    chances = np.exp(logits) / np.exp(logits).sum(1, keepdims=True)
    assert found.pop("confusion_matrix") == sklearn.confusion_matrix(labels, logits.argmax(1)).tolist()
    assert found.pop("auc") == approx(sklearn.roc_auc_score(labels, chances, multi_class="ovr"))
    assert found == approx(by_scikit_learn(labels, logits.argmax(1), "micro"))


def test_binary_equals_scikit_learn(rng):
    logits, labels = rng.integers(-2, 3, (60, 1)), rng.integers(0, 2, 60)  # With ties, and logits of 0.
    found = classify(BINARY, logits, labels)
    assert found.pop("confusion_matrix") == sklearn.confusion_matrix(labels, logits[:, 0] > 0).tolist()
    assert found.pop("auc") == approx(sklearn.roc_auc_score(labels, logits[:, 0]))
    assert found == approx(by_scikit_learn(labels, logits[:, 0] > 0, "binary"))


def test_multilabel_equals_scikit_learn(rng):
    logits, labels = rng.normal(size=(60, 3)), rng.integers(0, 2, (60, 3))
    found = classify(MULTILABEL, logits, labels)
    assert found.pop("auc") == approx(sklearn.roc_auc_score(labels, logits))
    assert found == approx(by_scikit_learn(labels, logits > 0, "micro"))


def test_a_class_that_never_occurs_is_left_out_of_the_means():
    found = classify(MULTICLASS, np.eye(3)[[0, 1, 1]], [0, 1, 1])
    assert (found["macro_f1"], found["auc"]) == (1, 1)


def test_confident_rows_keep_their_order_in_auc():
    logits = [[40, 20], [40, 21], [40, 22]]
    assert classify(MULTICLASS, logits, [0, 0, 1])["auc"] == 1


def test_one_class_alone_has_no_auc():
    found = classify(BINARY, [[-1], [-2], [-3]], [0, 0, 0])
    assert (found["auc"], found["accuracy"], found["f1"]) == (None, 1, 0)
