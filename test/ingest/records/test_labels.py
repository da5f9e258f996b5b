import pytest

from test.ingest.reading import batch_of, refusal, schema_of, source_of
from test.support import write_jsonl, write_tfrecord

BINARY = {"task_type": "binary_classification"}
CLASSES = {"task_type": "classification"}
MULTILABEL = {"task_type": "multilabel_classification"}


def examples(labels):
    return [{"text": "some words", "label": label} for label in labels]


@pytest.mark.parametrize("write", [write_jsonl, write_tfrecord])
@pytest.mark.parametrize(
    ("labels", "flags", "names", "classes", "stored"),
    [
        (["loan", "card", "atm", "card"], {}, ["atm", "card", "loan"], 3, [2, 1, 0, 1]),
        (["café", "cafe\u0301", " café ", "a\xa0b", "a b"], {}, ["a b", "café"], 2, [1, 1, 1, 0, 0]),
        ([0, 3], CLASSES, [], 4, [0, 3]),
        ([0.0, 3.0], CLASSES | {"num_classes": 6}, [], 6, [0, 3]),
        (["spam", "ham"], BINARY, ["ham", "spam"], 2, [1, 0]),
        ([1, 0], BINARY, [], 2, [1, 0]),
        (["1", "0"], BINARY, [], 2, [1, 0]),
        ([["joy", "awe"], [], ["joy"]], {}, ["awe", "joy"], 2, [[1, 1], [0, 0], [0, 1]]),
        ([[1.0, 0.0, 1.0], [0.0, 0.0, 1.0]], MULTILABEL, [], 3, [[1, 0, 1], [0, 0, 1]]),
    ],
)
def test_labels_become_class_numbers(tmp_path, write, labels, flags, names, classes, stored):
    source = source_of(write(tmp_path / "a", examples(labels)), tmp_path, **flags)
    assert (source.counts.schema.class_names, source.counts.schema.num_classes) == (names, classes)
    assert batch_of(source).column("label").tolist() == stored


@pytest.mark.parametrize(
    ("labels", "flags", "problem"),
    [
        (["a", None, "b"], {}, "NaN or null"),
        (["a", " ", "b"], {}, "empty or null"),
        ([0, 1.5], CLASSES, "not a class from 0"),
        ([0, -1, 1], CLASSES, "not a class from 0"),
        ([0, 10**9], CLASSES, "limit of 100000 classes"),
        ([0, 2], BINARY, "not a class from 0 to 1"),
        ([[0, 1], [3, 7]], MULTILABEL, "2 values that are 0 or 1"),
    ],
)
def test_a_bad_label_is_named(tmp_path, labels, flags, problem):
    message = refusal(source_of, write_jsonl(tmp_path / "a", examples(labels)), tmp_path, **flags)
    assert "line 2, column 'label'" in message
    assert problem in message


def test_true_and_false_are_binary_labels(tmp_path):
    source = source_of(write_jsonl(tmp_path / "a", examples([True, False])), tmp_path, **BINARY)
    assert batch_of(source).column("label").tolist() == [1, 0]


def test_a_class_that_training_lacks_is_named(tmp_path):
    schema = schema_of(write_jsonl(tmp_path / "train", examples(["card", "loan"])))
    message = refusal(source_of, write_jsonl(tmp_path / "dev", examples(["cards"])), tmp_path, schema)
    assert (
        "line 1, column 'label': 'cards' is not a class of the training data. Did you mean card?" in message
    )


@pytest.mark.parametrize(("flags", "problem"), [(BINARY, "has 3 classes"), ({"num_classes": 5}, "name 3")])
def test_flags_must_agree_with_the_names(tmp_path, flags, problem):
    assert problem in refusal(schema_of, write_jsonl(tmp_path / "a", examples("abc")), **flags)


def test_classes_that_differ_only_in_case_get_a_warning(tmp_path, logged):
    assert schema_of(write_jsonl(tmp_path / "a", examples(["card", "Card", "loan"]))).num_classes == 3
    assert sum("'Card' and 'card' look alike" in line for line in logged) == 1
