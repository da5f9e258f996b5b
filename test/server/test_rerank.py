"""The rerank routes, with the clients that people use."""

import itertools
import math

import cohere
import numpy as np
import pytest
from scipy.special import expit
from scipy.stats import rankdata

from test.server.servers import KEY, QUERY, TEXTS, close, scores_of

pytestmark = pytest.mark.xdist_group("server")


@pytest.fixture
def best_first(plain):
    """The indices of TEXTS by the Python API's order, and the sigmoids of their scores."""
    rows = plain.model.rank(QUERY, TEXTS)
    assert min(one["score"] - lower["score"] for one, lower in itertools.pairwise(rows)) > 1e-4
    return [row["doc_id"] for row in rows], close([1 / (1 + math.exp(-row["score"])) for row in rows])


def test_coheres_second_client_needs_only_the_url(plain, best_first):
    client = cohere.ClientV2(api_key=KEY, base_url=plain.url)
    results = client.rerank(model="any", query=QUERY, documents=TEXTS, max_tokens_per_doc=4096).results
    assert ([one.index for one in results], [one.relevance_score for one in results]) == best_first
    assert client.rerank(model="any", query=QUERY, documents=TEXTS, top_n=2).results == results[:2]
    with pytest.raises(cohere.UnauthorizedError):
        cohere.ClientV2(api_key="wrong", base_url=plain.url).rerank(model="any", query=QUERY, documents=TEXTS)


def test_coheres_first_client_gets_its_documents_back(plain, best_first):
    client = cohere.Client(api_key=KEY, base_url=plain.url)
    for documents in (TEXTS, [{"text": text, "id": "the same", "page": 3} for text in TEXTS]):
        results = client.rerank(query=QUERY, documents=documents, return_documents=True).results
        assert ([one.index for one in results], [one.relevance_score for one in results]) == best_first
        assert [one.document.text for one in results] == [TEXTS[one.index] for one in results]
    assert results[0].document.page == 3


def test_haystacks_ranker_needs_only_the_url(plain, best_first, monkeypatch):
    monkeypatch.setenv("HAYSTACK_TELEMETRY_ENABLED", "False")  # It is read on import.
    from haystack import Document
    from haystack.utils import Secret
    from haystack_integrations.components.rankers.huggingface_api import HuggingFaceTEIRanker

    ranker = HuggingFaceTEIRanker(url=plain.url, token=Secret.from_token(KEY), max_retries=1)
    ranked = ranker.run(QUERY, [Document(content=text) for text in TEXTS])["documents"]
    assert ([TEXTS.index(one.content) for one in ranked], [one.score for one in ranked]) == best_first


def test_rerank_answers_texts_and_documents_each_in_their_own_form(plain, best_first):
    results = plain.post("/rerank", {"query": QUERY, "texts": TEXTS, "return_text": True})
    assert ([one["index"] for one in results], [one["score"] for one in results]) == best_first
    assert [one["text"] for one in results] == [TEXTS[index] for index in best_first[0]]
    raw = plain.post("/rerank", {"query": QUERY, "texts": TEXTS, "raw_scores": True})
    assert [one["score"] for one in raw] == close(sorted(scores_of(plain.model, TEXTS), reverse=True))
    results = plain.post("/rerank", {"query": QUERY, "documents": TEXTS})["results"]
    assert [one["index"] for one in results] == best_first[0] and "document" not in results[0]


@pytest.mark.parametrize(("top", "count"), [(0, 4), (2.0, 2), (10**30, 4), (None, 4)])
def test_any_top_n_nulls_and_unknown_fields_are_accepted(plain, top, count):
    others = {"model": None, "rank_fields": None, "return_documents": None, "priority": {"of": [1]}}
    reply = plain.post("/v2/rerank", {"query": QUERY, "documents": TEXTS, "top_n": top, **others})
    assert len(reply["results"]) == count


def test_equal_and_empty_documents_keep_their_places(plain):
    documents = [TEXTS[0], "", TEXTS[0]]
    assert plain.scores(documents) == close(scores_of(plain.model, documents))
    assert plain.scores([]) == plain.post("/rerank", {"query": "", "texts": []}) == []


def test_rank_fields_are_joined_in_the_callers_order(plain):
    documents = [{"title": "blue", "text": "rug", "maker": ["red", "sofa"]}]
    orders = [["maker", "title"], ["title", "maker"], ["text"]]
    found = [plain.scores(documents, rank_fields=fields)[0] for fields in orders]
    assert found == close(scores_of(plain.model, ["red sofa blue", "blue red sofa", "rug"]))
    assert len(set(found)) == 3
    assert plain.scores(documents) == close(scores_of(plain.model, ["blue"]))  # The column is doc_title.


def test_long_texts_are_cut(plain):
    assert plain.scores(TEXTS, max_tokens_per_doc=2) == plain.scores(
        [text.rsplit(" ", 1)[0] for text in TEXTS]
    )
    assert plain.scores(TEXTS, max_tokens_per_doc=3) == plain.scores(TEXTS)
    long = "blue" + " " * 300 + "rug"
    for more in ({}, {"truncate": False}, {"truncate": True}):
        assert plain.scores([long, {"text": long}], long, **more) == plain.scores(["blue"] * 2, "blue")
    assert plain.post("/rerank", {"query": QUERY, "texts": [long], "return_text": True})[0]["text"] == long
    message = plain.refusal("/rank", {"query": QUERY, "documents": ["", long]})
    assert message.startswith("documents[1] passes the limit of 200 characters")


def test_a_long_text_in_any_column_is_cut(catalogue):
    long, cut = ({"title": "rug " * count, "tags": ["a" * 4 * count]} for count in (20_000, 12_500))
    assert catalogue.scores([long]) == catalogue.scores([cut])


def test_a_reply_has_what_services_bill_by(plain):
    for path in ("/rerank", "/v1/rerank", "/v2/rerank"):
        reply = plain.post(path, {"query": QUERY, "documents": TEXTS})
        assert reply["usage"] == {"prompt_tokens": 14, "total_tokens": 14}
        assert reply["meta"] == {"billed_units": {"search_units": 1}}


def test_info_says_what_kind_of_model_is_served(plain, classifier):
    info = plain.client.get("/info").json()
    assert (list(info["model_type"]), info["max_client_batch_size"]) == (["reranker"], 50)
    labels = classifier.client.get("/info").json()["model_type"]["classifier"]["id2label"]
    assert labels == {"0": "blue", "1": "green", "2": "red"}


def test_scores_are_short_and_keep_their_order_as_float32_where_they_saturate(sparse):
    sizes = [0, 0, 1e-3, *(sign * 3.0**power for sign in (1, -1) for power in range(14))]
    documents = [{"docId_brand": "a", "dense_features": [1, 1, 1], "tags": {"0": size}} for size in sizes]
    raw = np.array(sparse.scores(documents))
    assert raw.min() < -200 or raw.max() > 50
    reply = sparse.client.post("/v1/rerank", json={"query": QUERY, "documents": documents})
    results = sorted(reply.json(parse_float=str)["results"], key=lambda one: one["index"])
    written = [one["relevance_score"] for one in results]
    assert all(isinstance(one, str) and len(one) <= 18 for one in written)  # Else OpenSearch has no Double.
    shown = np.array(written, np.float32)
    assert rankdata(shown).tolist() == rankdata(raw).tolist() and 0 <= shown.min() <= shown.max() <= 1
    np.testing.assert_allclose(shown, expit(raw), atol=2e-6)


def test_a_calibrated_model_gives_the_probabilities_of_the_task(calibrated):
    documents, found = [{"brand": "a", "price": price, "rating": 3} for price in (10, 30, 90)], []
    for task in (0, 1):
        rows = calibrated.model.rank(QUERY, documents, task_id=task, probabilities=True)
        reply = calibrated.post("/v1/rerank", {"query": QUERY, "documents": documents, "task_id": task})
        found.append([one["relevance_score"] for one in reply["results"]])
        assert found[-1] == close([row["probability"] for row in rows])
    assert found[0] != found[1]
    assert "task_id" in calibrated.refusal("/v1/rerank", {"query": QUERY, "documents": documents})
    assert "reads no text" in calibrated.refusal(
        "/v2/rerank", {"query": QUERY, "documents": ["a"], "task_id": 0}
    )


def test_a_document_is_a_text_a_key_or_an_object(catalogue, products):
    def expected(*documents):
        unnamed = [{name: value for name, value in one.items() if name != "id"} for one in documents]
        return close(scores_of(catalogue.model, unnamed, "green rug", day=None, taste=None))

    first, second = products["d0-0"], products["d1-2"]
    texts = ["green rug", {"text": "sofa"}, {"text": "sofa", "price": 2}]
    rows = [{"title": "green rug"}, {"title": "sofa"}, {"title": "sofa", "price": 2}]
    assert catalogue.scores(texts, "green rug") == expected(*rows)
    keys = ["d0-0", "d1-2", "d0-0", {"id": "d0-0", "price": 9}, {"doc_id": "d1-2", "text": "not read"}]
    assert catalogue.scores(keys, "green rug") == expected(first, second, first, first | {"price": 9}, second)
    chosen = catalogue.scores(["d0-0"], "green rug", rank_fields=["title", "price"])
    assert chosen == expected({"title": first["title"], "price": first["price"]})


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"query": None}, "query must be a text, and is missing or null."),
        ({"documents": "a rug"}, "documents must be a list, and is a text."),
        ({"documents": ["a", None]}, "documents[1] must be a text or an object"),
        ({"documents": [{"image": "a.png"}]}, "documents[0] has neither text nor any of the columns"),
        (
            {"documents": [{"text": "a"}], "rank_fields": ["txet"]},
            "documents[0] has none of the rank_fields.",
        ),
        ({"rank_fields": [1]}, "rank_fields[0] must be a text, and is 1."),
        ({"top_n": -1}, "top_n must be a whole number from 0, and is -1."),
        ({"top_n": True}, "top_n must be a whole number from 0, and is true."),
        ({"return_documents": "yes"}, "return_documents must be true or false, and is a text."),
        ({"truncation_direction": "Left"}, 'truncation_direction must be "Right"'),
        ({"texts": ["a"]}, "texts and documents are both given."),
        ({"documents": ["a"] * 51}, "documents has 51 items, and the limit is 50."),
    ],
)
def test_a_refusal_names_the_field(plain, fields, message):
    assert plain.refusal("/rerank", {"query": QUERY, "documents": TEXTS} | fields).startswith(message)
