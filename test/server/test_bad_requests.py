"""No request gets a 500, the key is needed, and the log quotes nothing."""

import gzip
import json
import re
import zlib

import httpx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from test.server.servers import KEY, QUERY, TEXTS, reply_on

pytestmark = pytest.mark.xdist_group("server")

BODY = {"query": QUERY, "documents": TEXTS}
OPTIONS = "query documents texts examples top_n rank_fields return_documents max_tokens_per_doc truncate "
OPTIONS += "explain probabilities raw_scores return_text truncation_direction text id doc_id uid 0 \ud800"
ODD = [None, True, 0, -1, 2**63, 10**300, 10**400, 1e308, 3e38, 0.5, float("nan"), float("inf")]
ODD += ["", " ", "\x00", "\udfff", "1,234", "inf", "d0-0", "9999-99-99", "title", "text"]


@pytest.mark.parametrize(
    ("body", "status", "message"),
    [
        (b"", 400, "The body is not JSON, at line 1, column 1."),
        (b'{"query": "\xff"}', 400, "The body is not UTF-8, at byte 11."),
        (b"[" * 60_000, 400, "The body is nested more than 16 deep."),
        (b'{"top_n": ' + b"9" * 5000 + b"}", 400, "The body has a number with too many digits."),
        (b"[]", 422, "The body must be an object, and is a list."),
        (b'{"a": ' + b"[" * 20 + b"]" * 20 + b"}", 422, f"a{'[0]' * 15} is nested more than 16 deep."),
        (b'{"documents": [{"id": "\\ud83d"}]}', 422, "documents[0].id has half of a surrogate pair."),
        (b'{"documents": [{"price": -Infinity}]}', 422, "documents[0].price is too large a number."),
        (b'{"documents": [{"price": 1e999}]}', 422, "documents[0].price is too large a number."),
    ],
    ids=range(9),
)
def test_a_body_that_is_no_plain_json_is_refused(plain, body, status, message):
    assert plain.refusal("/v1/rerank", body, status).startswith(message)


def test_a_large_body_is_refused_before_its_end(plain):
    status, reply, _ = reply_on(plain.begun("/rank", 65_537))
    assert (status, reply["message"]) == (
        413,
        "The body passes the limit of 65,536 bytes. Split the request.",
    )
    whole = json.dumps(BODY).encode().ljust(65_536)
    assert plain.client.post("/rank", content=iter([whole])).status_code == 200
    assert plain.client.post("/rank", content=iter([whole, b" "])).status_code == 413


WHOLE = json.dumps(BODY).encode()


@pytest.mark.parametrize(
    ("encoding", "body", "status", "message"),
    [
        ("gzip", gzip.compress(WHOLE.ljust(65_536)), 200, ""),
        ("GZIP", gzip.compress(WHOLE[:9]) + gzip.compress(WHOLE[9:]), 200, ""),
        ("", gzip.compress(WHOLE), 200, ""),
        ("deflate", zlib.compress(WHOLE), 200, ""),
        ("identity", WHOLE, 200, ""),
        ("gzip", gzip.compress(WHOLE.ljust(65_537)), 413, "passes the limit of 65,536 bytes"),
        ("gzip", gzip.compress(bytes(1 << 24)) * 3, 413, "passes the limit of 65,536 bytes"),
        ("gzip", gzip.compress(WHOLE)[:-4], 400, "not whole gzip"),
        ("gzip", gzip.compress(b"") * 3000, 400, "not whole gzip"),
        ("gzip", WHOLE, 400, "not whole gzip"),
        ("br", WHOLE, 415, "Content-Encoding is 'br'"),
    ],
    ids=range(11),
)
def test_a_compressed_body_is_inflated_up_to_the_limit(plain, encoding, body, status, message):
    reply = plain.client.post("/rank", content=body, headers={"Content-Encoding": encoding})
    assert (reply.status_code, plain.metric("held_body_bytes")) == (status, 0)
    assert message in reply.json()["message"] if message else reply.json() == plain.post("/rank", BODY)


def slots(value):
    """Yields (container, key) for each value within a request."""
    for key in list(value) if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from slots(value[key])


def spoil(data, body):
    """Replaces, removes or adds one value anywhere in the request."""
    names = st.sampled_from(OPTIONS.split() + [key for _, key in slots(body) if isinstance(key, str)])
    values = st.recursive(
        st.sampled_from(ODD) | st.text(max_size=5),
        lambda inner: st.lists(inner, max_size=3) | st.dictionaries(names, inner, max_size=3),
        max_leaves=5,
    )
    places = [(body, "query"), *slots(body)]
    container, key = places[data.draw(st.integers(0, len(places) - 1))]
    change = data.draw(st.sampled_from(["replace", "add", "remove"])) if isinstance(container, dict) else ""
    if change == "remove":
        container.pop(key, None)
    else:
        container[data.draw(names) if change == "add" else key] = data.draw(values)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["plain", "catalogue", "calibrated", "sparse", "classifier"])
def test_no_spoiled_request_gets_a_500(name, request):
    server, statuses = request.getfixturevalue(name), set()
    paths = server.client.get("/openapi.json").json()["paths"]
    examples = {
        path: json.dumps(one["post"]["requestBody"]["content"]["application/json"]["example"])
        for path, one in paths.items()
        if "post" in one
    }

    @settings(max_examples=60)
    @given(st.data())
    def check(data):
        path, source = (data.draw(st.sampled_from(list(examples))) for _ in range(2))
        body = json.loads(examples[source if "rerank" in path else path])
        for _ in range(data.draw(st.integers(1, 3))):
            spoil(data, body)
        reply = server.client.post(path, content=json.dumps(body))
        statuses.add(reply.status_code)
        assert reply.status_code in (200, 422), server.log
        if reply.status_code == 422:
            assert not re.search(r"rank\(\)|--[a-z]|\bNone\b|\bdict\b|flag", reply.json()["message"])

    check()
    assert statuses == {200, 422}


@pytest.mark.parametrize("header", [b"", KEY.encode(), b"Bearer", b"Basic " + KEY.encode(), b"Bearer \xff"])
def test_scores_and_metrics_need_the_key(plain, header):
    with httpx.Client(base_url=plain.url, headers={"Authorization": header}, trust_env=False) as client:
        for reply in (client.post("/rank", json=BODY), client.post("/rerank"), client.get("/metrics")):
            assert (reply.status_code, reply.headers["WWW-Authenticate"]) == (401, "Bearer")
        assert {client.get(path).status_code for path in ("/health", "/info", "/docs", "/openapi.json")} == {
            200
        }


def test_the_log_quotes_requests_only_if_asked(sparse, calibrated):
    document = {"docId_brand": "secret", "dense_features": [1, 2, 3]}
    body = {"query": "secret", "usrId_segment": "secret", "documents": [document]}
    sparse.post("/rank?secret", body)
    assert "secret" in sparse.refusal(
        "/rank", body | {"documents": [document | {"dense_features": "secret"}]}
    )
    sparse.refusal("/secret", body, 404)
    assert "secret" not in sparse.log + sparse.client.get("/metrics").text
    calibrated.refusal("/rank", b'{"query":\n"secret \x1b"}', 400)
    assert 'POST /rank {"query": "secret \\x1b"}\n' in calibrated.log
