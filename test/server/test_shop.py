"""The README's shop, with several texts and nested columns, and with columns that have awkward names."""

import json
import shutil

import pytest
from playwright.sync_api import sync_playwright

from detext import load_model
from detext.cli.main import main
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
