"""Searches in a real OpenSearch, whose rerank processor calls the server as docs/server.md sets it up."""

import json
import re
import shutil
import subprocess

import httpx
import pytest

from test.server.servers import close, until
from test.support import ROOT, missing

pytestmark = [pytest.mark.xdist_group("server"), pytest.mark.slow]

QUERIES = [f"{colour} {kind}" for colour in ("red", "green", "blue") for kind in ("rug", "lamp", "sofa")]


@pytest.fixture(scope="module")
def opensearch(tmp_path_factory):
    if lacking := [name for name in ("java", "micromamba", "mvn", "unzip") if not shutil.which(name)]:
        missing(f"OpenSearch needs {lacking} on PATH.")
    script, log = ROOT / "run_scripts/run_local_opensearch.sh", tmp_path_factory.mktemp("opensearch") / "log"
    subprocess.run([script, "--install"], check=True)

    def address():
        assert process.poll() is None, log.read_text()
        return re.search(
            r"(?s)HttpServerTransport.*? publish_address \{(.*?)\}.* ML configuration initialized",
            log.read_text(),
        )

    with open(log, "w") as file, subprocess.Popen([script], stdout=file, stderr=file) as process:
        try:
            with httpx.Client(base_url=f"http://{until(address)[1]}", timeout=120, trust_env=False) as client:
                yield client
        finally:
            process.terminate()


def call(client, method, path, body):
    reply = client.request(method, path, json=body)
    assert reply.is_success, reply.text
    return reply.json()


def documented_requests():
    """The method, the path and the JSON of each request in the manual's example."""
    [block] = re.findall(r"(?s)```http\n(.*?)```", (ROOT / "docs/server.md").read_text())
    return re.findall(r"(?ms)^(POST|PUT) (\S+)\n(.*?)(?:\n\n|\Z)", block)


@pytest.fixture(scope="module")
def search(opensearch, catalogue, products):
    """Gives the keys and the scores of a search. The index has one product that the catalogue lacks."""
    for key in [*list(products)[:40], "d99-9"]:
        call(opensearch, "PUT", f"/products/_doc/{key}", {"id": key})
    call(opensearch, "POST", "/products/_refresh", None)
    model, pipeline, (method, path, body) = documented_requests()
    registered = call(
        opensearch, *model[:2], json.loads(model[2].replace("http://detext:8080", catalogue.url))
    )
    call(opensearch, *pipeline[:2], json.loads(pipeline[2].replace("MODEL_ID", registered["model_id"])))

    def hits(query, matching=None):
        asked = json.loads(body.replace("blue torch", query)) | {"query": matching or {"match_all": {}}}
        return [(one["_id"], one["_score"]) for one in call(opensearch, method, path, asked)["hits"]["hits"]]

    return hits


def test_every_search_has_the_models_order_and_a_new_product_comes_last(search, catalogue, products):
    keys = list(products)[:40]
    for query in QUERIES:
        *known, last = search(query)
        raw = dict(zip(keys, catalogue.scores(keys, query), strict=True))
        assert [raw[key] for key, _ in known] == close(sorted(raw.values(), reverse=True))
        assert last == ("d99-9", 0)


def test_a_search_may_find_one_product_or_none(search):
    assert [key for key, _ in search("rug", {"ids": {"values": ["d0-0"]}})] == ["d0-0"]
    assert search("rug", {"ids": {"values": ["d99-9"]}}) == [("d99-9", 0)]
    assert search("rug", {"match_none": {}}) == []
