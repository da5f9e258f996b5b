"""A default model that was trained on a catalogue gives the same scores in every way that it is used."""

import json
import random
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf

from detext import load_model
from detext.cli.main import main
from detext.inference import embedding
from detext.inference.loading import BackendConfig, load_split_backend
from detext.inference.model_input import model_input
from detext.inference.tensorflow_backend import TensorFlowBackend
from detext.ingest.formats.examples import Serializer
from detext.ingest.lists.assembly import read_records
from test.ingest.catalogues import renamed, saved
from test.ingest.reading import refusal
from test.support import read_jsonl

pytestmark = pytest.mark.xdist_group("catalogues")

THINGS, SIZE = ["hat", "shoe", "coat", "belt", "sock"], 6
COLORS = ["Blue Black", "Blue", "Black Blue"]
DRAW = random.Random(0)
CATALOGUE = [
    {
        "id": key,
        "title": f"{DRAW.choice(['wool', 'silk', 'old'])} {THINGS[key % 5]} {key}",
        "reviews": ["It came on time and it was much as the pictures had shown it."] * (key % 3),
        "color": DRAW.choice(COLORS),
        "label": DRAW.choice(["Acme Ltd", "Bolt"]),
        "styles": DRAW.sample(["smart casual", "sport", "work"], key % 3),
        "seasons": ", ".join(DRAW.sample(["early spring", "summer", "winter"], 2)),
        "price": {"net": DRAW.randrange(100) / 4 if key % 7 else None},
        "in_stock": DRAW.random() < 0.5,
        "added": f"20{DRAW.randrange(10, 24)}-03-31" if key % 9 else None,
        "embedding": [DRAW.randrange(8) / 8, DRAW.randrange(8) / 8],
    }
    for key in range(60)
]
QUERIES = [
    {
        "query_id": key,
        "text": f"{THINGS[key % 5]} q{key}",
        "device": DRAW.choice(["phone", "desk top"]),
        "likes": DRAW.sample(["smart casual", "sport", "work"], 1 + key % 2),
        "day": f"2024-01-{1 + key % 28:02} 12:00",
        "age": DRAW.randrange(18, 70),
        "embedding": [DRAW.randrange(8) / 8, DRAW.randrange(8) / 8],
    }
    for key in range(120)
]


def grade(query, doc):
    """It takes trees to learn that what is neither old nor new is liked."""
    is_liked = "2014" < (doc["added"] or "") < "2020"
    return (doc["id"] % 5 == query["query_id"] % 5) + 2 * is_liked + (doc["color"] == "Blue Black")


JUDGMENTS = [
    {"query_id": query["query_id"], "product_id": doc["id"], "label": grade(query, doc)}
    for query in QUERIES
    for doc in DRAW.sample(CATALOGUE, SIZE)
]
TEST = JUDGMENTS[-3 * SIZE :]
LISTS = [
    (QUERIES[TEST[at]["query_id"]], [CATALOGUE[one["product_id"]] for one in TEST[at : at + SIZE]])
    for at in range(0, len(TEST), SIZE)
]


def detext(*words, **flags):
    main([*map(str, words), *(f"--{name}={value}" for name, value in flags.items())])


def scores_in(predictions):
    found = {(int(one["uid"]), int(one["doc_id"])): one["score"] for one in predictions}
    return [found[one["query_id"], one["product_id"]] for one in TEST]


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shop")
    sides = {
        "corpus_file": saved(folder / "catalogue.jsonl", CATALOGUE),
        "queries_file": saved(folder / "queries.parquet", QUERIES),
    }
    parts = {"train": JUDGMENTS[: 80 * SIZE], "dev": JUDGMENTS[80 * SIZE : -len(TEST)], "test": TEST}
    files = {f"{name}_file": saved(folder / f"{name}.csv", rows) for name, rows in parts.items()}
    run = folder / "run"
    with pytest.MonkeyPatch.context() as patch:  # Dev would leave out a network that has hardly trained.
        patch.setattr("detext.train.blending.blend._share", lambda *_: 0.5)
        detext("train", **files, **sides, out_dir=run, num_train_steps=4, num_eval_rounds=1, report=False)
    model = load_model(run)
    scores = scores_in(model.predict(files["test_file"], **sides))
    assert len(set(scores)) > SIZE
    return SimpleNamespace(run=run, sides=sides, test=files["test_file"], model=model, scores=scores)


def assert_same(found, shop):
    np.testing.assert_allclose(np.ravel(found), shop.scores, atol=1e-5)


def ranked(model, as_given=list):
    rows = []
    for query, docs in LISTS:
        columns = {name: value for name, value in query.items() if name not in ("query_id", "text")}
        rows += [
            one | {"uid": query["query_id"]} for one in model.rank(query["text"], as_given(docs), **columns)
        ]
    return scores_in(rows)


def test_the_model_has_trees_and_a_network(shop):
    blend = shop.model._predictor.backend._scorer.blend
    assert blend.values.any() and blend.network.any()


def test_the_commands_join(shop, tmp_path, capsys):
    detext(
        "predict", input_file=shop.test, model_dir=shop.run, output_file=tmp_path / "a.jsonl", **shop.sides
    )
    assert_same(scores_in(read_jsonl(tmp_path / "a.jsonl")), shop)
    capsys.readouterr()
    detext("evaluate", "--json", input_file=shop.test, model_dir=shop.run, all_metrics="ndcg@3", **shop.sides)
    printed = json.loads(capsys.readouterr().out)["ndcg@3"]
    assert printed == pytest.approx(shop.model.evaluate(TEST, "ndcg@3", **shop.sides).metrics["ndcg@3"])


def test_side_tables_in_memory_and_lists_without_labels(shop):
    lists = [
        {"query_id": query["query_id"], "product_id": [one["id"] for one in docs]} for query, docs in LISTS
    ]
    sides = {"corpus_file": pd.DataFrame(CATALOGUE), "queries_file": QUERIES}
    assert_same(scores_in(shop.model.predict(lists, **sides)), shop)
    assert_same(scores_in(shop.model.predict(iter(TEST), **sides | {"corpus_file": iter(CATALOGUE)})), shop)


@pytest.mark.parametrize(
    "as_given",
    [list, pd.DataFrame, pd.json_normalize, lambda docs: renamed(docs, id="productId")],
    ids=["dicts", "frame", "flat frame", "key of the lists"],
)
def test_rank_takes_the_catalogues_rows(shop, as_given):
    assert_same(ranked(shop.model, as_given), shop)


def test_a_category_is_its_whole_value(shop):
    def scores(color):
        return ranked(shop.model, lambda docs: [one | {"color": color} for one in docs])

    assert scores("Blue Black") == scores(" Blue  Black ") != scores("Black Blue")
    known = {" ".join(one.split()) for one in shop.model._predictor.backend.spec.vocabularies.ids}
    assert {*COLORS, "smart casual", "early spring", "desk top"} <= known
    assert known.isdisjoint(["Black", "casual", "early", "desk"])


@pytest.mark.parametrize("flag", ["corpus_file", "queries_file"])
def test_a_forgotten_side_table_is_named(shop, flag):
    assert f"--{flag}" in refusal(shop.model.evaluate, shop.test, **shop.sides | {flag: ""})


def test_stored_vectors(shop, tmp_path, monkeypatch, logged):
    catalogue, vectors = (
        saved(tmp_path / "a.jsonl", renamed(CATALOGUE, id="product_id")),
        tmp_path / "a.parquet",
    )
    detext("embed", input_file=catalogue, model_dir=shop.run, output_file=vectors)
    model = load_model(shop.run, document_vectors_file=vectors)
    monkeypatch.delattr(TensorFlowBackend, "encode")  # Every document must be found.
    assert_same(scores_in(model.predict(shop.test, **shop.sides)), shop)
    assert_same(ranked(model), shop)
    numbers = ("id", "price", "in_stock", "added", "embedding")
    assert_same(ranked(model, lambda docs: [{name: one[name] for name in numbers} for one in docs]), shop)
    assert "--corpus_file" in refusal(model.evaluate, shop.test, queries_file=QUERIES)
    ranked(model, lambda docs: [{"id": one["id"]} for one in docs])
    assert sum("no document has" in line and "price.net" in line for line in logged) == 1
    monkeypatch.undo()

    def bare(docs):  # As if they had lost their other attributes since they were embedded.
        return [{"id": one["id"], "title": one["title"]} for one in docs] + [{"id": 99, "title": "new hat"}]

    np.testing.assert_allclose(ranked(model, bare), ranked(shop.model, bare), atol=1e-5)


@pytest.fixture(scope="module")
def embedded(shop):
    backend = load_split_backend(str(shop.run), BackendConfig())

    def embed(data, path):
        embedding.embed(backend, model_input(data, backend.spec.args, {}), str(path))
        return pd.read_parquet(path)

    return embed


def test_embed_takes_a_catalogue_with_a_key_of_its_own(embedded, tmp_path):
    catalogue = saved(tmp_path / "a.csv", renamed(CATALOGUE[:3], id="sku"))
    stored = embedded(catalogue, tmp_path / "a.parquet")
    assert list(stored["doc_id"]) == ["0", "1", "2"]
    assert list(stored["styles"]) == ["\n".join(one["styles"]) for one in CATALOGUE[:3]]


def test_embed_says_that_judgments_are_no_catalogue(shop, embedded, tmp_path):
    assert "--corpus_file" in refusal(embedded, shop.test, tmp_path / "a.parquet")


def request():
    """The test lists as the export takes them: raw values, with lists padded by empty strings."""

    def padded(items):
        return items + [""] * (2 - len(items))

    def of_doc(doc):
        return {name: doc[name] for name in ("title", "color", "seasons", "embedding")} | {
            "reviews": padded(doc["reviews"]),
            "styles": padded(doc["styles"]),
            "doc_label": doc["label"],
            "price.net": [np.nan if doc["price"]["net"] is None else doc["price"]["net"]],
            "in_stock": [float(doc["in_stock"])],
            "added": doc["added"] or "",
        }

    return [
        {name: [of_doc(doc)[name] for doc in docs] for name in of_doc(docs[0])}
        | {"query": query["text"], "device": query["device"], "likes": padded(query["likes"])}
        | {"day": query["day"], "age": [float(query["age"])], "query_embedding": query["embedding"]}
        for query, docs in LISTS
    ]


def test_every_signature(shop):
    export, rows = tf.saved_model.load(str(shop.run / "export")), request()
    tensors = {name: tf.constant([row[name] for row in rows]) for name in rows[0]}

    def called(name, given):
        signature = export.signatures[name]
        given = {one.replace(".", "_"): tensor for one, tensor in given.items()}  # As Python's keywords.
        return signature(**{one: given[one] for one in signature.structured_input_signature[1]})

    assert_same(export(tensors)["detext_ranking_scores"], shop)
    assert_same(called("serving_default", tensors)["detext_ranking_scores"], shop)
    encoded = called("encode_query", tensors) | called("encode_documents", tensors)
    assert_same(called("score_encoded", tensors | encoded)["detext_ranking_scores"], shop)

    # An Example's features are flat, and are as `detext convert` writes them.
    data = shop.model._predictor.input(shop.test, shop.sides)
    examples = [Serializer()(one.columns) for one in read_records(data, shop.model._schema, labelled=False)]
    assert_same(
        called("serving_examples", {"examples": tf.constant(examples)})["detext_ranking_scores"], shop
    )
