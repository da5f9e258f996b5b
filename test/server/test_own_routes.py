"""/rank and /predict give what the Python API gives."""

import pytest

from detext import load_model
from test.server.conftest import FIXTURES
from test.server.servers import QUERY, TEXTS, close, serving
from test.support import read_jsonl

pytestmark = pytest.mark.xdist_group("server")

ASKED = {"query": "green rug", "day": "2024-03-01", "taste": [0.3, -1.1, -1.4]}


def test_rank_gives_the_rows_of_rank_and_of_explain(catalogue, products):
    documents = list(products.values())[:5]
    body = ASKED | {"documents": documents}
    assert catalogue.post("/rank", body) == {"results": close(catalogue.model.rank(**body))}
    explained = {"results": close(catalogue.model.explain(**body))}
    assert catalogue.post("/rank", body | {"explain": True}) == explained
    assert catalogue.post("/rank?explain=true", body) == explained
    assert catalogue.post("/rank", ASKED | {"documents": []}) == {"results": []}


def test_a_key_stands_for_its_row_of_the_catalogue(catalogue, products):
    new = {"id": "new", "title": "green rug"}
    given = ["d0-0", {"doc_id": "d0-1"}, {"id": "d0-2", "price": 1}, new]
    whole = [products["d0-0"], products["d0-1"], products["d0-2"] | {"price": 1}, new]
    results = catalogue.post("/rank", ASKED | {"documents": given})["results"]
    assert [row["doc_id"] for row in results if row.pop("unknown_key", False)] == ["new"]
    assert results == close(catalogue.model.rank(documents=whole, **ASKED))


def test_probabilities_need_a_calibration(calibrated, plain):
    body = {"query": QUERY, "documents": [{"brand": "a", "price": 3, "rating": None}], "task_id": 1}
    results = calibrated.post("/rank", body | {"probabilities": True})["results"]
    assert results == close(calibrated.model.rank(**body, probabilities=True)) and "probability" in results[0]
    message = plain.refusal("/rank", {"query": QUERY, "documents": TEXTS, "probabilities": True})
    assert message.startswith("probabilities: this model has no calibration")


def test_sparse_features_and_the_users_ids_reach_the_model(sparse):
    document = {"docId_brand": "a", "dense_features": [1, float("nan"), 3]}
    body = {"query": QUERY, "usrId_segment": "s0"}
    results = sparse.post("/rank", body | {"documents": [document | {"tags": {"2": 1.5}}, document]})[
        "results"
    ]
    assert results == close(sparse.model.rank(documents=[document | {"tags": {2: 1.5}}, document], **body))
    assert results[0]["score"] != results[1]["score"]
    message = sparse.refusal("/rank", body | {"documents": [document | {"tags": {"5": 1}}]})
    assert message == "document 0, column 'tags': feature 5 is outside 0 to 4."


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"dya": "2024-03-01"}, "This model reads no field 'dya'. Did you mean day?"),
        ({"day": "Monday"}, "column 'day': 'Monday' is not a date. Write it as 2024-03-31."),
        (
            {"documents": ["d0-0", {"title": "a", "price": 2}, {"title": "a", "price": "cheap"}]},
            "document 2, column 'price': it needs numbers, in rows of one length, and has 'cheap'.",
        ),
        ({"documents": ["d0-0", {"title": "a", "made": "May"}]}, "document 1, column 'made': 'May' is not"),
        ({"documents": ["d0-0", {"title": "a", "look": [1] * 9}]}, "document 1, column 'look': it has"),
        ({"documents": [None]}, "documents[0] must be an object, and is missing or null."),
        ({"documents": ["d0-0"] * 618, "explain": True}, "explain: the limit is 617 at a time, not 618."),
    ],
)
def test_a_refusal_names_the_field(catalogue, fields, message):
    assert catalogue.refusal("/rank", ASKED | {"documents": ["d0-0"]} | fields).startswith(message)


def test_fields_that_the_model_does_not_read_make_no_columns(catalogue):
    """As columns, these would be 2.5 billion values."""
    wide = [{str(number): 0} for number in range(50_000)]
    document = {"title": "rug"}
    found = catalogue.post("/rank", ASKED | {"documents": [document | {"reviews": wide}]})
    assert found == catalogue.post("/rank", ASKED | {"documents": [document]})
    assert "'tags'" in catalogue.refusal("/rank", ASKED | {"documents": [document | {"tags": wide}]})


def test_predict_gives_the_rows_of_predict(classifier):
    examples = read_jsonl(FIXTURES / "format-1-kinds/examples.jsonl")[:3]
    expected = {
        "results": close(list(classifier.model.predict(examples))),
        "classes": ["blue", "green", "red"],
    }
    assert classifier.post("/predict", {"examples": examples}) == expected
    assert classifier.post("/predict", {"examples": [one["text"] for one in examples]}) == expected
    explained = classifier.post("/predict", {"examples": examples, "explain": True})["results"]
    assert explained == close(list(classifier.model.predict(examples, explain=True)))
    message = classifier.refusal("/predict", {"examples": [examples[0], {"texts": "red"}]})
    assert message == "examples[1], column 'text': it is missing. Did you mean texts?"


def test_a_route_for_another_kind_of_model_says_which_to_use(classifier, plain):
    for path in ("/rank", "/rerank", "/v2/rerank"):
        assert "Use /predict" in classifier.refusal(path, {"query": QUERY, "documents": TEXTS}, 404)
    assert "Use /rank" in plain.refusal("/predict", {"examples": TEXTS}, 404)
    assert "/docs" in plain.refusal("/v3/rerank", {}, 404)
    assert plain.client.get("/rank").json() == dict.fromkeys(["message", "detail"], "This route takes POST.")


@pytest.mark.slow
def test_a_run_is_served_through_tensorflow_with_its_stored_vectors(tmp_path):
    stored = FIXTURES / "format-1"
    one = read_jsonl(stored / "data.jsonl")[0]
    recorded = [row["score"] for row in read_jsonl(stored / "cnn.jsonl")][: len(one["doc_id"])]
    pairs = zip(one["doc_id"], one["dense_features"], strict=True)
    body = {name: one[name] for name in ("query", "usrId_segment")}
    body["documents"] = [{"doc_id": key, "dense_features": numbers} for key, numbers in pairs]
    with serving(tmp_path, stored / "cnn", "--document_vectors_file", stored / "vectors.parquet") as server:
        assert server.scores(**body) == pytest.approx(recorded, abs=1e-5)
        results = server.post("/rank", body)["results"]
        assert [row["score"] for row in results] == pytest.approx(sorted(recorded, reverse=True), abs=1e-5)
        assert len(server.scores([{"text": "rug", "doc_id": "new"}, "lamp"])) == 2
        last = server.post("/rank", body | {"documents": [{"doc_id": "new"}, *body["documents"]]})["results"][
            -1
        ]
        assert (last["doc_id"], last["unknown_key"]) == ("new", True)


@pytest.mark.slow
def test_two_passes_rank_as_in_python(tmp_path, exported):
    second, first = exported("format-1-kinds/bert_mean"), exported("format-5/search")
    documents = [{"doc_title": text, "brand": "a", "price": len(text), "rating": 3} for text in TEXTS]
    body = {"query": QUERY, "documents": documents, "task_id": 0}
    with serving(tmp_path, second, "--first_pass_model_dir", first, "--rerank_top=2") as server:
        rows = load_model(second, first_pass_model_dir=first, rerank_top=2).rank(**body)
        assert server.post("/rank", body)["results"] == close(rows)
        assert "two passes" in server.refusal("/rank", body | {"explain": True})
