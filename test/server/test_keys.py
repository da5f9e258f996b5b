"""Which row a key stands for, and what becomes of one that has none, in the commands and in the server."""

import signal

import pandas as pd
import pytest

from detext import load_model
from detext.cli.main import main
from test.ingest.catalogues import saved
from test.ingest.reading import refusal
from test.server.servers import QUERY, close, serving, until
from test.server.test_own_routes import ASKED
from test.support import read_jsonl, write_jsonl

pytestmark = [pytest.mark.xdist_group("server"), pytest.mark.slow]

MODEL = "format-5-kinds/catalogue"


def keyed(products, keys):
    return [row | {"id": key} for row, key in zip(products.values(), keys, strict=False)]


def listed(keys, **columns):
    return [{"uid": "q", **ASKED, "doc_id": keys, **columns}]


def without_uid(rows):
    return sorted(({k: v for k, v in row.items() if k != "uid"} for row in rows), key=lambda row: row["rank"])


def marked(rows):
    return {row["doc_id"] for row in rows if row.get("unknown_key")}


@pytest.fixture(scope="module")
def reloaded(tmp_path_factory, exported, products):
    """A server, whose `load(rows)` replaces its catalogue."""
    folder = tmp_path_factory.mktemp("keys")
    path = write_jsonl(folder / "products.jsonl", products.values())
    with serving(folder, exported(MODEL), "--corpus_file", path) as server:

        def attempts():
            return server.metric("model_loads_total") + server.metric("model_load_failures_total")

        def load(rows):
            before = attempts()
            write_jsonl(path, rows)
            server.process.send_signal(signal.SIGHUP)
            until(lambda: attempts() > before)

        server.load, server.path, server.model = load, path, load_model(exported(MODEL))
        yield server


@pytest.mark.parametrize(
    ("in_catalogue", "found", "unknown"),
    [
        (["001", "002", "010"], {1: "001", "2": "002", "010": "010"}, ["3", "gone"]),
        ([1, 2, 10], {"001": 1, "2.0": 2}, ["003"]),
        (["Ab3", "xY1", "cd2"], {"xY1": "xY1"}, ["aB3", "ab3", "CD2"]),
        (["ab3", "cd2"], {"CD2": "cd2"}, ["aB3"]),
        (["007", "12", "p1"], {12: "12"}, ["7", "012"]),
    ],
)
def test_predict_and_the_server_find_the_same_rows(reloaded, products, in_catalogue, found, unknown):
    reloaded.load(rows := keyed(products, in_catalogue))
    keys, by_key = [*found, *unknown], {row["id"]: row for row in rows}
    predicted = without_uid(reloaded.model.predict(listed(keys), corpus_file=reloaded.path))
    served = reloaded.post("/rank", ASKED | {"documents": keys})["results"]
    whole = reloaded.model.rank(documents=[by_key[own] | {"id": key} for key, own in found.items()], **ASKED)
    for results in (predicted, served):
        assert results[: len(found)] == close(whole)
        assert marked(results) == {row["doc_id"] for row in results[len(found) :]} == set(unknown)


def test_an_unknown_key_is_marked_and_counted_and_fails_no_request(catalogue):
    before = catalogue.metric("unknown_keys_total")
    given = ["gone", {"id": "lost", "price": None}, {"id": "new", "price": 9.5}, "d0-0"]
    for options in ({}, {"explain": True}):
        results = catalogue.post("/rank", ASKED | options | {"documents": given})["results"]
        assert marked(results) == {"gone", "lost", "new"}
        assert {row["doc_id"] for row in results[2:]} == {"gone", "lost"}
    assert catalogue.metric("unknown_keys_total") == before + 6


@pytest.mark.parametrize(
    ("documents", "fields", "unknown", "last"),
    [
        (["gone", "d0-0", "d1-2"], {}, [0], 0),
        ([{"id": "gone"}, {"id": "d0-0"}], {"rank_fields": ["title"]}, [0], 0),
        (["p998", "p999"], {}, [0, 1], 1),
        (["p998", "d0-0", "a blue lamp"], {}, [0, 2], 0),
        ([{"id": "p998"}, {"id": "p999", "text": "rug"}], {}, [0, 1], 0),
    ],
)
def test_a_rerank_reply_names_unknown_keys_outside_its_results(catalogue, documents, fields, unknown, last):
    reply = catalogue.post("/v1/rerank", {"query": QUERY, "documents": documents, **fields})
    assert reply["meta"]["warnings"] == [f"documents[{index}] has an unknown key." for index in unknown]
    assert [set(one) for one in reply["results"]] == [{"index", "relevance_score"}] * len(documents)
    assert reply["results"][-1] == {"index": last, "relevance_score": pytest.approx(0, abs=1e-6)}


def test_texts_are_not_taken_for_keys(catalogue):
    reply = catalogue.post("/v2/rerank", {"query": QUERY, "documents": ["rug", "lamp k17"]})
    assert "warnings" not in reply["meta"]


@pytest.mark.parametrize("ending", ["jsonl", "csv", "parquet"])
def test_predict_keeps_every_row(tmp_path, exported, products, ending):
    output, corpus = tmp_path / f"scores.{ending}", write_jsonl(tmp_path / "a.jsonl", products.values())
    lists = write_jsonl(tmp_path / "lists.jsonl", listed(["d0-0", "d0-1"]) + listed(["gone", "d0-0"]))
    flags = {"model_dir": exported(MODEL), "input_file": lists, "corpus_file": corpus, "output_file": output}
    for _ in range(2):  # The command knows the file for its own.
        main(["predict", *(f"--{name}={value}" for name, value in flags.items())])
    read = {"jsonl": lambda path: pd.DataFrame(read_jsonl(path)), "csv": pd.read_csv}
    table = read.get(ending, pd.read_parquet)(output)
    assert list(table["doc_id"]) == ["d0-0", "d0-1", "gone", "d0-0"]
    assert list(table["unknown_key"]) == [False, False, True, False] and list(table["rank"][2:]) == [2, 1]


def test_a_catalogue_without_any_of_the_keys_is_refused(catalogue, products):
    rows = catalogue.model.predict(listed(["a", "b"]), corpus_file=list(products.values()))
    assert "2 of 2 rows" in refusal(list, rows)


def test_predict_keeps_a_list_whose_query_is_unknown(catalogue, products):
    lists = [{"uid": uid, "doc_id": ["d0-0", "d0-1"]} for uid in "ab"]
    sides = {"corpus_file": list(products.values()), "queries_file": [{"uid": "a", **ASKED}]}
    rows = list(catalogue.model.predict(lists, **sides))
    assert [row.get("unknown_key") for row in rows] == [None, None, True, True]
    assert rows[2]["score"] != rows[3]["score"]


def test_evaluate_counts_a_relevant_document_that_is_unknown_as_last(catalogue, products):
    label, keys = catalogue.model._schema.label, ["gone", *list(products)[:24]]
    lists = listed(keys, **{label: [1] + [0] * 24})
    found = catalogue.model.evaluate(lists, "mrr", corpus_file=list(products.values()))
    assert found.metrics == {"mrr": pytest.approx(1 / 25)}


def test_a_run_keeps_the_documents_that_its_corpus_lacks(tmp_path, exported):
    corpus = [{"_id": "01", "text": "blue rug"}, {"_id": "02", "text": "red lamp"}]
    (tmp_path / "run").write_text("q Q0 3 1 9 bm25\nq Q0 1 2 8 bm25\nq Q0 2 3 7 bm25\n")
    model = load_model(exported("format-1-kinds/bert_mean"))
    rows = model.predict(
        tmp_path / "run",
        corpus_file=saved(tmp_path / "corpus.jsonl", corpus),
        queries_file=saved(tmp_path / "queries.jsonl", [{"_id": "q", "text": QUERY}]),
    )
    *known, last = without_uid(rows)
    assert (last["doc_id"], last["unknown_key"]) == ("3", True)
    scores = [row["score"] for row in model.rank(QUERY, ["blue rug", "red lamp"])]
    assert [row["score"] for row in known] == close(scores)


@pytest.mark.parametrize(
    ("spoiled", "problem"),
    [
        (lambda row: {"id": row["id"], "price": row["price"]}, " has none of the columns ['title'"),
        (lambda row: row | {"title": None}, ", column 'title': it is empty throughout"),
    ],
    ids=["only prices", "no titles"],
)
def test_a_catalogue_that_predict_refuses_does_not_replace_a_good_one(reloaded, products, spoiled, problem):
    reloaded.load(products.values())
    assert f"has {len(products)} documents" in reloaded.log
    scores = reloaded.scores(["d0-0", "d0-1"])
    reloaded.load(map(spoiled, products.values()))
    assert problem in refusal(
        list, reloaded.model.predict(listed(["d0-0", "d0-1"]), corpus_file=reloaded.path)
    )
    assert f"--corpus_file {reloaded.path}{problem}" in reloaded.log.splitlines()[-1]
    assert reloaded.scores(["d0-0", "d0-1"]) == scores
    assert (reloaded.metric("model_stale"), reloaded.metric("catalogue_documents")) == (1, len(products))
