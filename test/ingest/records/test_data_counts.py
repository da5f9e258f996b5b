import pytest

from detext.objectives.metrics import is_graded
from test.ingest.reading import refusal, source_of
from test.support import write_jsonl, write_tfrecord


def census_of(folder, labels, texts=("a", "b"), **columns):
    rows = [{"text": list(texts[: len(label)]), "label": label, **columns} for label in labels]
    return source_of(write_jsonl(folder / "a", rows), folder).counts


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        ({"labels": [[0, 0], [0, 0]]}, "Every label is 0"),
        ({"labels": [[1], [0]]}, "Every list has one document"),
        ({"labels": [[1, 1], [0, 0]]}, "No list has two different labels"),
        ({"labels": [[1, 0]], "texts": ("a", "a")}, "the same features"),
        ({"labels": [[1, 0]], "weight": 0}, "weight 0"),
        ({"labels": [["spam"], ["spam"]]}, "the same class"),
    ],
)
def test_unlearnable_data_is_refused_with_the_reason(tmp_path, data, reason):
    message = refusal(census_of(tmp_path, **data).check_learnable, "train.jsonl", is_pointwise=False)
    assert message.startswith("train.jsonl, column 'label': nothing can be learned.")
    assert reason in message


def test_a_pointwise_loss_learns_from_single_documents(tmp_path):
    counts = census_of(tmp_path, [[1], [0]])
    counts.check_learnable("train", is_pointwise=True)
    assert "--ltr_loss_fn pointwise" in refusal(counts.check_learnable, "train", is_pointwise=False)


@pytest.mark.parametrize(
    ("labels", "metric", "reason"),
    [
        ([[0, 0]], "ndcg@10", "No list has a relevant"),
        ([[0.5, 0]], "map", "1 or more"),
        ([[1], [1]], "auc", "both"),
    ],
)
def test_unmeasurable_data_is_refused_with_the_reason(tmp_path, labels, metric, reason):
    assert reason in refusal(census_of(tmp_path, labels).check_measurable, "dev", metric, is_graded(metric))


def test_minus_one_is_padding_only_in_tfrecord(tmp_path):
    rows = [{"text": ["a", "b", ""], "label": [1.0, 0.0, -1.0]}]
    assert source_of(write_tfrecord(tmp_path / "a", rows), tmp_path).counts.padding == 1
    assert "-1 is negative" in refusal(source_of, write_jsonl(tmp_path / "b", rows), tmp_path)
