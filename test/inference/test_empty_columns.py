"""A column that a model reads and that is empty throughout an input."""

import pytest

from detext import load_model
from detext.ingest.roles.inference import find_roles
from detext.train.preparation.datasets import open_datasets
from test.ingest.reading import args_of, input_of, records_of, refusal
from test.support import ROOT, read_jsonl, train, write_jsonl

STORED = ROOT / "test/fixtures/format-1"
TEXTS = {"1": "blue torch", "2": "red rug", "3": "white sofa"}


@pytest.fixture(scope="module")
def of_titles():
    return load_model(STORED / "lstm")


@pytest.fixture(scope="module")
def of_all():
    """It reads a query, a title, two id columns and dense features."""
    return load_model(STORED / "cnn")


def emptied(columns, count):
    lists = (read_jsonl(STORED / "data.jsonl") * count)[:count]
    return [
        one | {name: [None] * len(one["label"]) if isinstance(one[name], list) else "" for name in columns}
        for one in lists
    ]


@pytest.fixture
def files(tmp_path):
    (tmp_path / "run").write_text("".join(f"q Q0 {key} {key} 0.5 x\n" for key in TEXTS))
    (tmp_path / "qrels").write_text("q 0 1 1\n")
    (tmp_path / "queries").write_text("q\tblue torch\n")
    (tmp_path / "corpus").write_text("".join(f"{key}\t{text}\n" for key, text in TEXTS.items()))
    return {"queries_file": tmp_path / "queries", "corpus_file": tmp_path / "corpus"}


def scores(rows):
    return sorted(row["score"] for row in rows)


def test_a_model_of_titles_reads_a_corpus_of_texts(of_titles, files, tmp_path, logged):
    found = scores(of_titles.predict(tmp_path / "run", **files))
    assert found == pytest.approx(scores(of_titles.rank("blue torch", list(TEXTS.values()))))
    assert len(set(found)) == 3 and "its text is read as doc_title" in logged[-1]


def test_one_title_anywhere_in_the_corpus_means_that_titles_are_read(of_titles, files, tmp_path):
    docs = [{"_id": key, "title": "", "text": text} for key, text in TEXTS.items()]
    write_jsonl(files["corpus_file"], [*docs, {"_id": "4", "title": "Hat", "text": ""}])
    assert "'doc_title': it is empty throughout" in refusal(
        list, of_titles.predict(tmp_path / "run", **files)
    )


@pytest.mark.parametrize("text", [{}, {"text": ""}])
def test_a_model_of_texts_reads_and_mines_a_corpus_of_titles(files, tmp_path, text):
    write_jsonl(files["corpus_file"], [{"_id": key, "title": title} | text for key, title in TEXTS.items()])
    [record] = records_of(tmp_path / "qrels", doc_text_column_names="doc_text", **files)
    assert sorted(record.columns["doc_text"]) == [title.encode() for title in TEXTS.values()]


def test_negatives_that_lack_a_text_of_the_positives_are_refused(files):
    pairs = [{"query": "hat", "doc_title": "Hat", "doc_text": "A hat", "label": 1}]
    flags = {"corpus_file": files["corpus_file"]}
    assert "has no doc_title, so mined negatives lack it" in refusal(records_of, pairs, **flags)
    [record] = records_of([pairs[0] | {"doc_title": ""}], **flags)
    assert record.size > 1


@pytest.mark.parametrize(("column", "lists"), [("doc_title", 1), ("query", 2), ("dense_features", 10)])
def test_a_needed_column_is_refused(of_all, column, lists):
    data = emptied([column], lists)
    for message in (refusal(list, of_all.predict(iter(data))), refusal(of_all.evaluate, data)):
        assert f"column {column!r}: it is empty throughout, and the model needs it" in message
    assert list(of_all.predict(data + emptied([], 1)))


@pytest.mark.parametrize("column", ["query", "usrId_segment", "docId_brand", "dense_features"])
def test_one_list_may_lack_a_column(of_all, logged, column):
    [one] = emptied([column], 1)
    assert len(list(of_all.predict([one]))) == len(one["label"])
    assert f"column {column!r}: it is empty throughout" in logged[-1]


def test_rank_takes_empty_texts(of_titles):
    assert len(of_titles.rank("", ["", ""])) == 2


def opened(tmp_path, train, test):
    args = args_of(train, dev_file=train, test_file=test)
    roles, schema, *_ = find_roles(input_of(train))
    return open_datasets(args.replace(**vars(roles)), schema, str(tmp_path), None, None)


@pytest.mark.parametrize("column", ["doc_title", "query", "docId_brand", "usrId_segment", "dense_features"])
def test_test_data_needs_what_training_has(tmp_path, logged, column):
    full, lacking = emptied([], 10), emptied([column], 10)
    assert f"column {column!r}: it is empty throughout" in refusal(opened, tmp_path, full, lacking)
    opened(tmp_path, lacking, lacking)
    assert not any("throughout" in line for line in logged)


def test_one_text_of_two_is_enough(tmp_path, logged):
    train, test = (
        [one | {"doc_text": ["x"] * len(one["label"])} for one in emptied(gone, 10)]
        for gone in ([], ["doc_title"])
    )
    opened(tmp_path, train, test)
    assert any("'doc_title': it is empty throughout, though" in line for line in logged)


@pytest.mark.slow
def test_a_model_knows_which_columns_training_had(tmp_path, logged):
    data = emptied(["usrId_segment"], 10)
    train(tmp_path, train_file=data, dev_file=data, num_train_steps=2)
    model = load_model(tmp_path)
    assert list(model.predict(data)) and not any("throughout" in line for line in logged)
    assert "'docId_brand': it is empty" in refusal(list, model.predict(emptied(["docId_brand"], 10)))
