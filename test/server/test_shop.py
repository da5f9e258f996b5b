"""The README's shop, with several texts and nested columns, and with columns that have awkward names."""

import json
import shutil

import pytest
from playwright.sync_api import sync_playwright

from detext import load_model
from detext.cli.main import main
from test.export.onnx.exporting import export
from test.server.servers import KEY, QUERY, close, scores_of, serving
from test.support import SAMPLES, missing, read_jsonl, train, write_jsonl

pytestmark = [pytest.mark.xdist_group("server"), pytest.mark.slow]

MARKUP = "</textarea><img src=x>"
PRODUCTS = [
    {name: one[name] for name in ("id", "title", "description", "shipping", "url")} | {MARKUP: one["price"]}
    for one in read_jsonl(SAMPLES / "shop/catalogue.jsonl")
]
OF_LIST = {"explain": None, "model": None}


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shop")
    corpus = write_jsonl(folder / "products.jsonl", PRODUCTS)
    rows = [line.split("\t") for line in (SAMPLES / "shop/dev.tsv").read_text().splitlines()[1:200]]
    lists = [
        {"query": query, "doc_id": key, "grade": int(grade), **dict.fromkeys(OF_LIST, "ab"[len(query) % 2])}
        for _, query, key, grade in rows
    ]
    data, roles = write_jsonl(folder / "lists.jsonl", lists), dict.fromkeys(OF_LIST, "query_category")
    quick = {"trees": False, "emb_sim_func": ["inner"], "num_train_steps": 1}
    train(folder / "run", train_file=data, dev_file=data, corpus_file=corpus, column_roles=roles, **quick)
    main(["export", f"--model_dir={folder}/run", "--format=onnx", f"--output_dir={folder}/onnx"])
    with serving(folder, folder / "onnx", "--corpus_file", corpus, key=KEY) as server:
        server.model = load_model(folder / "onnx")
        yield server


def test_texts_go_to_the_columns_that_are_free(shop):
    given = ["a torch", {"title": "rug", "text": "blue"}, {"text": "rug", "shipping": {"days": 9, "by": []}}]
    rows = [
        {"title": "a torch"},
        {"title": "rug", "description": "blue"},
        {"title": "rug", "shipping.days": 9},
    ]
    assert shop.scores(given) == close(scores_of(shop.model, rows, **OF_LIST))
    one = PRODUCTS[0]
    chosen = {"title": one["title"], "description": one["url"], "shipping": one["shipping"]}
    found = shop.scores([one], rank_fields=["title", "url", "shipping"])
    assert found == close(scores_of(shop.model, [chosen], **OF_LIST))


def test_a_nested_field_replaces_only_its_own_column_of_the_catalogue(shop):
    one, body = PRODUCTS[0], {"query": QUERY, **OF_LIST}
    whole = one | {"shipping": one["shipping"] | {"days": 1}}
    results = shop.post("/rank", body | {"documents": [{"id": one["id"], "shipping": {"days": 1}}]})[
        "results"
    ]
    assert results == close(shop.model.rank(documents=[whole], **body))


def test_a_column_may_have_the_name_of_an_option(shop):
    body = {"query": QUERY, "documents": [{"title": "rug"}], "explain": "a", "model": "b"}
    assert shop.post("/rank", body)["results"] == close(shop.model.rank(**body))
    assert shop.post("/rank?explain=true", body)["results"] == close(shop.model.explain(**body))
    assert shop.scores(["rug"], model="a") == shop.scores(["rug"]) != shop.scores(["rug"], explain="a")


def test_the_page_shows_names_as_text_and_sends_its_example(shop):
    program = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if not program:
        missing("The page is tested in Chromium, which is not on PATH.")
    with sync_playwright() as playwright:
        quiet = ["--disable-background-networking", "--disable-component-update"]
        page, urls, errors = (
            playwright.chromium.launch(executable_path=program, args=quiet).new_page(),
            [],
            [],
        )
        page.on("request", lambda request: urls.append(request.url))
        page.on("console", lambda message: errors.extend([message.text] * (message.type == "error")))
        assert "default-src 'none'" in page.goto(f"{shop.url}/docs").headers["content-security-policy"]
        assert page.locator("img").count() == 0 and MARKUP in page.locator("table").first.inner_text()
        page.get_by_label("API key").fill(KEY)
        page.get_by_role("button", name="Send").first.click()
        status, reply = page.locator("pre:not(:empty)").inner_text().split("\n", 1)
        example = json.loads(page.locator("textarea").first.input_value())
    assert (status, json.loads(reply)) == ("200", shop.post("/rank", example))
    assert (urls, errors) == ([f"{shop.url}/docs", f"{shop.url}/rank"], [])


def test_a_key_may_be_a_feature_and_a_first_pass_may_name_the_query_otherwise(tmp_path):
    rows = [{"title": ["blue lamp", "red rug"], "doc_id": ["a", "b"], "label": [1, 0]}] * 4
    common = {"doc_text_column_names": ["title"], "trees": False, "learning_rate": 0.1}
    for name, flags in {
        "query": {"doc_id_column_names": ["doc_id"]},
        "term": {"emb_sim_func": ["lexical"]},
    }.items():
        data = write_jsonl(tmp_path / f"{name}.jsonl", [row | {name: QUERY} for row in rows])
        train(tmp_path / name, train_file=data, dev_file=data, query_column_name=name, **common, **flags)
        export(tmp_path / name, tmp_path / f"{name}.onnx")
    passes = ["--first_pass_model_dir", tmp_path / "term.onnx", "--rerank_top=1"]
    with serving(tmp_path, tmp_path / "query.onnx", *passes) as server:
        for documents in (
            ["red rug", "blue lamp"],
            [{"doc_id": "a", "title": one} for one in ("red rug", "blue lamp")],
        ):
            for best, query in enumerate(["red rug", "blue lamp"]):
                reply = server.post("/v2/rerank", {"query": query, "documents": documents})
                assert reply["results"][0]["index"] == best
