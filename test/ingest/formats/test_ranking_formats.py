"""The formats of ranking research: SVMlight, ExampleListWithContext, triples and test collections."""

import json

import numpy as np
import pytest
import tensorflow as tf
from sklearn.datasets import dump_svmlight_file, load_svmlight_file

from detext.ingest.formats import tfrecord
from test.ingest.formats.tables import plain
from test.ingest.reading import input_of, records_of, refusal, roles_of
from test.support import public_data, read_jsonl, train, write_jsonl


def joined(records, column):
    return np.concatenate([record.columns[column] for record in records])


@pytest.mark.parametrize(
    ("name", "lists"), [("mq2008/original/test.txt", 156), ("formats/lightgbm/rank.test", 50)]
)
def test_svmlight_samples_equal_scikit_learns_reading(name, lists):
    records = records_of(public_data(name))
    features, labels = load_svmlight_file(str(public_data(name)), dtype=np.float32)
    assert len(records) == lists
    np.testing.assert_array_equal(joined(records, "dense_features"), features.toarray().ravel())
    np.testing.assert_array_equal(joined(records, "label"), labels)


@pytest.mark.parametrize("zero_based", [True, False])
def test_svmlight_counts_from_0_or_1_and_groups_in_any_order(tmp_path, zero_based):
    features = np.array([[1, 0, 2], [0, 0, 0], [3, 4.5, 0]])
    dump_svmlight_file(
        features, [2, 0, 1], str(tmp_path / "a"), zero_based=zero_based, query_id=[7, 3, 7], comment="x"
    )
    found = plain(records_of(tmp_path / "a"), ["dense_features", "label"])
    assert found == [("7", None, [1, 0, 2, 3, 4.5, 0], [2, 1]), ("3", None, [0, 0, 0], [0])]


def test_very_many_features_are_sparse_also_with_a_file_of_sizes(tmp_path):
    (tmp_path / "a").write_text("1 1:2 90000:3\n0 5:1\n")
    (tmp_path / "a.query").write_text("2\n")
    [record] = records_of(tmp_path)
    assert [
        record.columns[f"wide_ftrs_sp_{part}"].tolist() for part in ("indices0", "indices1", "values")
    ] == [
        [0, 0, 1],
        [0, 89999, 4],
        [2, 3, 1],
    ]
    for sizes, side in (("3\n", "fewer"), ("1\n", "more")):
        (tmp_path / "a.query").write_text(sizes)
        assert f"has {side} rows" in refusal(records_of, tmp_path / "a")


def test_other_data_keeps_the_numbering_of_the_training_data(tmp_path, logged):
    (tmp_path / "train").write_text("1 qid:1 1:1 2:1\n")
    (tmp_path / "wider").write_text("1 qid:1 2:5 3:1\n")
    (tmp_path / "from 0").write_text("1 qid:1 0:1\n")
    args = roles_of(tmp_path / "train")[0]
    [row] = input_of(tmp_path / "wider").read_as(args).rows()
    assert row.values["dense_features"].tolist() == [0, 5] and "features past 2 are new" in logged[-1]
    assert "line 1 has feature 0" in refusal(input_of(tmp_path / "from 0").read_as(args).rows)


def test_first_feature_sets_where_the_numbering_starts(tmp_path):
    (tmp_path / "a").write_text("1 qid:1 2:7 3:8\n")
    for first, expected in {0: [0, 0, 7, 8], 1: [0, 7, 8], 2: [7, 8]}.items():
        records = records_of(tmp_path / "a", first_feature=first)
        assert joined(records, "dense_features").tolist() == expected
    for first in (3, 9):
        message = refusal(lambda first=first: records_of(tmp_path / "a", first_feature=first))
        assert f"line 1 has feature 2, and the features count from {first}." in message
        assert "--first_feature 2" in message


@pytest.mark.parametrize("name", ["l", "a_name_that_is_ten_bytes"[:10], "x" * 18, "é" * 100])
def test_a_list_of_examples_is_told_from_an_example(tmp_path, name):
    def example(**features):
        found = tf.train.Example()
        for key, values in features.items():
            feature = found.features.feature[key]
            (feature.bytes_list if isinstance(values[0], bytes) else feature.int64_list).value.extend(values)
        return found.SerializeToString()

    def field(number, content):
        return bytes([number << 3 | 2]) + tf.train.BytesList(value=[content]).SerializeToString()[1:]

    docs = [
        example(doc_text=[b"red", b"shoe"], label=[1], **{name: [3]}),
        example(doc_text=[b"hat"], label=[0]),
    ]
    (tmp_path / "lists").write_bytes(
        tfrecord.framed(b"".join(field(1, doc) for doc in docs) + field(2, example(query=[b"a", b"b"])))
    )
    (tmp_path / "examples").write_bytes(tfrecord.framed(example(**{name: [b"\n\n\n"]})))
    found = records_of(tmp_path / "lists", doc_text_column_names="doc_text", dense_ftrs_column_names=name)
    assert plain(found, ["query", "doc_text", name, "label"]) == [
        (None, None, ["a b"], ["red shoe", "hat"], [3, None], [1, 0])
    ]
    assert [row.values for row in input_of(tmp_path / "examples").rows()] == [{name: [b"\n\n\n"]}]


def test_tf_rankings_two_formats_hold_the_same_lists():
    folder = public_data("formats", "tfranking")
    lists, lines = records_of(folder / "train_numerical_elwc.tfrecord"), records_of(folder / "train.txt")
    dense = np.stack([joined(lists, f"custom_features_{number}") for number in range(1, 137)], 1)
    assert [one.size for one in lists] == [one.size for one in lines]
    np.testing.assert_allclose(np.nan_to_num(dense).ravel(), joined(lines, "dense_features"), atol=1e-6)


def test_wikiqa_as_published_keeps_every_quote():
    path = public_data("wikiqa/original/WikiQA-test.tsv")
    records, lines = records_of(path), [line.split("\t") for line in path.read_text().splitlines()[1:]]
    assert [one.size for one in records] == [
        len(one["label"]) for one in read_jsonl(public_data("wikiqa/test.jsonl"))
    ]
    assert [text.decode() for one in records for text in one.columns["Sentence"]] == [
        line[5] for line in lines
    ]


TRIPLES = [("shoe", "boot", "hat"), ("cap", "hat", "boot"), ("shoe", "boot", "rug"), ("shoe", "hat", "mug")]


@pytest.mark.parametrize(
    ("content", "flags"),
    [
        ("anchor,positive,negative\n" + "".join(",".join(row) + "\n" for row in TRIPLES), {}),
        ("".join("\t".join(row) + "\n" for row in TRIPLES), {"input_format": "triples"}),
        (
            '{"query": "shoe", "pos": ["boot", "hat"], "neg": ["rug", "mug"]}\n'
            '{"query": "cap", "pos": ["hat"], "neg": ["boot"]}',
            {},
        ),
    ],
)
def test_triples_make_one_list_for_a_query(tmp_path, content, flags):
    (tmp_path / "a").write_text(content)
    assert [
        one[2:] for one in plain(records_of(tmp_path / "a", **flags), ["query", "doc_text", "label"])
    ] == [
        (["shoe"], ["boot", "hat", "rug", "mug"], [1, 1, 0, 0]),
        (["cap"], ["hat", "boot"], [1, 0]),
    ]


CORPUS = {
    "p": "red wool hat",
    "copy": "Red  WOOL hat!",
    "near": "red wool rug",
    "far": "red mug",
    "other": "pen",
    "p2": "red hat",
}


@pytest.fixture
def beir(tmp_path):
    (tmp_path / "qrels").mkdir()
    write_jsonl(
        tmp_path / "corpus.jsonl", [{"_id": key, "title": "", "text": text} for key, text in CORPUS.items()]
    )
    write_jsonl(
        tmp_path / "queries.jsonl", [{"_id": "1", "text": "red wool hat"}, {"_id": "2", "text": "pen"}]
    )
    (tmp_path / "qrels/train.tsv").write_text(
        "query-id\tcorpus-id\tscore\n1\tp\t2\n2\tother\t1\n2\tfar\t0\n1\tp2\t1\n"
    )
    (tmp_path / "qrels/test.tsv").write_text("query-id\tcorpus-id\tscore\n2\tgone\t1\n")
    return tmp_path


def test_negatives_are_bm25s_best_and_never_a_positive_or_its_copy(beir):
    assert plain(records_of(beir, num_negatives=2), ["label"]) == [
        ("1", ["p", "p2", "near", "far"], [2, 1, 0, 0]),
        ("2", ["other", "far"], [1, 0]),
    ]
    assert sorted(records_of(beir, num_negatives=99)[0].doc_keys) == ["far", "near", "other", "p", "p2"]
    assert "test.tsv, line 2, column 'doc_id': 'gone' is not in" in refusal(
        records_of, beir / "qrels/test.tsv"
    )


def test_pairs_get_negatives_from_each_other_but_not_from_their_own_query():
    pairs = [("1", "hat", "red hat"), ("2", "Hat", "blue hat"), ("3", "rug", "hat rug")]
    records = records_of(
        [{"uid": uid, "query": query, "text": text, "label": 1} for uid, query, text in pairs]
    )
    assert [one[2:] for one in plain(records[:2], ["text", "label"])] == [
        (["red hat", "hat rug"], [1, 0]),
        (["blue hat", "hat rug"], [1, 0]),
    ]


def test_ratings_that_are_all_positive_are_left_alone():
    records = records_of([{"query": query, "text": [query, "b"], "label": [1, 5]} for query in "xy"])
    assert [one.size for one in records] == [2, 2]


def test_a_run_gives_the_candidates_and_headerless_files_the_texts(tmp_path):
    files = {
        "queries": "1\tred hat\n",
        "corpus": "".join(f"{key}\t{text}\n" for key, text in CORPUS.items()),
        "run": "1 Q0 near 1 9.5 bm25\n1 Q0 p 2 3 bm25\n",
    }
    for name, content in (files | {"qrels": "1 0 p 2\n1 0 p2 1\n1 0 near -2\n"}).items():
        (tmp_path / name).write_text(content)
    flags = {f"{name}_file": tmp_path / name for name in files}
    [record] = records_of(
        tmp_path / "qrels", doc_text_column_names="body", dense_ftrs_column_names="run_score", **flags
    )
    assert plain([record], ["query", "body", "run_score", "label"]) == [
        ("1", ["near", "p"], ["red hat"], ["red wool rug", "red wool hat"], [9.5, 3], [0, 2])
    ]
    assert json.dumps(record.notes["unretrieved_labels"].tolist()) == "[1.0]"


def test_a_collections_only_split_is_not_both_learned_and_measured(tmp_path):
    (tmp_path / "qrels").mkdir()
    (tmp_path / "qrels/test.tsv").write_text("query-id\tcorpus-id\tscore\nq\td\t1\n")
    write_jsonl(tmp_path / "corpus.jsonl", [{"_id": "d", "text": "rug"}, {"_id": "e", "text": "lamp"}])
    write_jsonl(tmp_path / "queries.jsonl", [{"_id": "q", "text": "rug"}])
    assert len(records_of(tmp_path)) == 1
    flags = {"train_file": tmp_path, "dev_file": f"{tmp_path}/"}
    assert "has only a test split" in refusal(train, tmp_path / "run", **flags)
