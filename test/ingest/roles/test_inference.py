import pytest

from test.ingest.reading import batch_of, lists, refusal, roles_of, schema_of, source_of
from test.support import public_data, write_jsonl, write_tfrecord

EVERYTHING = {
    "uid": "a",
    "query": "red shoe",
    "usr_bio": "runner",
    "user_city": "Oslo",
    "user_age": 31,
    "usrId_segment": "s1",
    "doc_id": ["d1", "d2"],
    "doc_title": ["red shoe", "hat"],
    "doc_price": [3.5, 4.0],
    "text": ["a", "b"],
    "docId_brand": ["x", "y"],
    "dense_features": [[1, 2, 3], [4, 5, 6]],
    "wide_ftrs": [1, 2, 3, 4],
    "wide_ftrs_sp_idx": [3, 8],
    "weight": 2,
    "task_id": 7,
    "label": [1, 0],
    "note": "spare",
}


@pytest.fixture
def everything(tmp_path):
    return write_jsonl(tmp_path / "all.jsonl", [EVERYTHING, EVERYTHING | {"task_id": 2}])


def test_roles_come_from_names(everything):
    _, schema, unused = roles_of(everything)
    assert schema.roles() == {
        "label": ["label"],
        "query": ["query"],
        "document text": ["doc_title", "text"],
        "user text": ["user_city", "usr_bio"],
        "document ids": ["docId_brand"],
        "user ids": ["usrId_segment"],
        "dense": ["dense_features (3)", "wide_ftrs (2)", "doc_price"],
        "sparse": ["wide_ftrs_sp (9)"],
        "weight": ["weight"],
        "task": ["task_id"],
        "list key": ["uid"],
        "document key": ["doc_id"],
    }
    assert (schema.task, schema.task_ids) == ("ranking", [2, 7])
    assert unused == ["note", "user_age"]


def test_naming_one_feature_stops_inference_of_the_others(everything):
    schema = schema_of(everything, doc_text_column_names=["text"])
    assert (schema.text, schema.ids, schema.dense, schema.weight) == (["query", "text"], [], {}, "weight")


def test_naming_the_label_too_leaves_only_the_query_and_the_keys_to_infer(everything, tmp_path):
    schema = schema_of(everything, doc_text_column_names=["text"], label_column_name="label")
    assert list(schema.roles()) == ["label", "query", "document text", "list key", "document key"]
    records = write_tfrecord(tmp_path / "a", [EVERYTHING])  # DeText's commands mean no query by naming none.
    assert not schema_of(records, doc_text_column_names=["text"], label_column_name="label").query


def test_feature_names_keep_their_roles_beside_a_column_flag(everything):
    names = ["label", "query", "doc_title"]
    schema = schema_of(everything, feature_names=names, sparse_ftrs_column_names=["wide_ftrs_sp"])
    assert (schema.query, schema.doc_text, list(schema.sparse)) == ("query", ["doc_title"], ["wide_ftrs_sp"])


def test_feature_names_limit_the_columns(everything):
    schema = schema_of(everything, feature_names=["label", "query", "doc_title", "wide_ftrs_sp_idx"])
    assert (schema.text, schema.dense, schema.sparse) == (["query", "doc_title"], {}, {"wide_ftrs_sp": 9})


def test_a_query_without_document_text_is_not_used(tmp_path):
    path = write_jsonl(tmp_path / "a", [{"query": "q", "dense_features": [1, 2], "label": [1, 0]}])
    _, schema, unused = roles_of(path)
    assert (schema.dense, unused) == ({"dense_features": 1}, ["query"])


def test_only_some_records_need_a_key(tmp_path):
    first, second = lists(2)
    assert schema_of(write_jsonl(tmp_path / "a", [first, second | {"uid": 5}])).uid == "uid"


def test_nulls_do_not_decide_a_width(tmp_path):
    gaps = [row | {"dense_features": [None, None]} for row in lists(3)]
    assert schema_of(write_jsonl(tmp_path / "a", gaps + lists(1))).dense == {"dense_features": 2}


@pytest.mark.parametrize(
    ("labels", "task"),
    [
        ([[1, 0], [0, 2]], "ranking"),
        ([["1", "0"], ["0", "2"]], "ranking"),
        ([[1, 0], [0, "n/a"]], "ranking"),
        (["card", "loan"], "classification"),
        ([["card"], ["card", "loan"], []], "multilabel_classification"),
    ],
)
def test_the_labels_tell_the_task(tmp_path, labels, task):
    path = write_jsonl(tmp_path / "a", [{"text": "t", "label": label} for label in labels])
    assert schema_of(path).task == task


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"label_column_name": "lable"}, "column 'lable': it is missing. Did you mean label?"),
        ({"uid_column_name": "uuid"}, "column 'uuid': it is missing. Did you mean uid?"),
        ({"feature_names": ["label", "doc_titel"]}, "Did you mean doc_title?"),
        ({"sparse_ftrs_column_names": ["clicks"]}, "no record has clicks_indices0"),
        ({"doc_text_column_names": ["text"], "query_column_name": "text"}, "'text' has two roles"),
        ({"dense_ftrs_column_names": ["wide_ftrs"], "query_column_name": "query"}, "need document text"),
        ({"feature_names": ["label", "query"]}, "describes a document"),
        ({"num_classes": 3}, "--num_classes is for classifiers"),
    ],
)
def test_impossible_roles_are_refused(everything, flags, message):
    assert message in refusal(roles_of, everything, **flags)


@pytest.mark.parametrize(
    ("name", "records", "flags", "sizes"),
    [
        ("sample_data/hc_examples", 2, {}, {"wide_ftrs": 2, "wide_ftrs_sp": 9}),
        ("train/dataset/tfrecord/test", 10, {}, {"wide_ftrs": 3}),
        ("train/multitask/tfrecord/test", 50, {}, {"wide_ftrs": 10}),
        (
            "train/ranking/tfrecord/test",
            40,
            {"dense_ftrs_column_names": ["dense_ftrs"], "sparse_ftrs_column_names": ["sparse_ftrs"]},
            {"dense_ftrs": 2, "sparse_ftrs": 9},
        ),
        (
            "train/binary_classification/tfrecord/test",
            2,
            {"task_type": "binary_classification", "sparse_ftrs_column_names": ["sparse_ftrs"]},
            {"sparse_ftrs": 8},
        ),
    ],
)
def test_files_written_for_detext_need_no_sizes(tmp_path, name, records, flags, sizes):
    source = source_of(public_data("formats", "detext", f"{name}.tfrecord"), tmp_path, **flags)
    schema = source.counts.schema
    assert schema.dense | schema.sparse == sizes
    assert len(batch_of(source)) == source.count == records


def test_a_width_may_be_given_for_a_column_that_is_inferred(tmp_path):
    records = write_tfrecord(tmp_path / "a", [{"numbers": [1.0, 2.0, 4.0, 3.0], "label": [1.0, 0.0]}])
    assert schema_of(records).dense == schema_of(records, nums_dense_ftrs=[2]).dense == {"numbers": 2}
