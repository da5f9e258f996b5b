"""Concurrent requests: batches, the bounds of the queue, clients that leave, and the end of a server."""

import json
import socket

import pytest

from test.server.servers import QUERY, TEXTS, close, reply_on, scores_of, serving, until

pytestmark = pytest.mark.xdist_group("server")

BODY = {"query": QUERY, "documents": TEXTS}


def listed(price, count=1, **more):
    document = {"docId_brand": "a", "dense_features": [price / 10, 1, 1], **more}
    return {"query": QUERY, "usrId_segment": "s0", "documents": [document] * count}


def test_each_request_in_a_batch_gets_its_own_answer_and_a_bad_one_fails_alone(sparse):
    good = [listed(price, 1 + price % 3) for price in range(16)]
    expected = [close(scores_of(sparse.model, one["documents"], usrId_segment="s0")) for one in good]
    overflowing = listed(0, tags=[[0, 3e38]] * 500)  # It passes every check, and has no finite score.

    def batched():
        before = sparse.metric("batch_requests_count")
        with sparse.paused():
            slow = sparse.sent("/rank", listed(0, 1000))
            sent = [sparse.sent("/rank", body) for one in good for body in (one, overflowing)]
        replies = [reply_on(one)[:2] for one in [slow, *sent]][1:]
        assert [[row["score"] for row in reply["results"]] for _, reply in replies[::2]] == expected
        assert all(status == 422 and "not finite" in reply["message"] for status, reply in replies[1::2])
        return sparse.metric("batch_requests_count") - before <= len(sent)

    until(batched)


def test_a_full_queue_refuses_and_then_recovers(plain):
    before = plain.metric("requests_total", route="/rank", status="429")
    with plain.paused():
        sent = [plain.sent("/rank", BODY) for _ in range(40)]
    replies = list(map(reply_on, sent))
    refused = [headers["Retry-After"] for status, _, headers in replies if status == 429]
    assert {status for status, *_ in replies} == {200, 429} and set(refused) == {"1"}
    assert plain.metric("requests_total", route="/rank", status="429") == before + len(refused)
    assert plain.metric("queued_requests") == plain.metric("held_body_bytes") == 0
    plain.post("/rank", BODY)


def test_unfinished_bodies_take_no_place_in_the_queue_and_only_bounded_memory(plain):
    stalled = [plain.begun("/rank", 65_536, b" " * 65_000) for _ in range(16)]
    until(lambda: plain.metric("held_body_bytes") == 16 * 65_000)
    plain.post("/rank", BODY)
    plain.post("/rank", json.dumps(BODY).encode().ljust(65_000), 429)
    for connection in stalled:
        connection.close()
    until(lambda: plain.metric("held_body_bytes") == 0)


def test_the_requests_of_clients_that_have_left_are_not_scored(sparse):
    scored, left = sparse.metric("documents_total"), sparse.metric("requests_total", status="499")
    with sparse.paused():
        for _ in range(20):
            sparse.sent("/rank", listed(0, 200)).close()
    until(lambda: sparse.metric("requests_total", status="499") == left + 20)
    sparse.post("/rank", listed(0))  # It would come after them.
    assert sparse.metric("documents_total") - scored < 20 * 200


def test_sigterm_ends_the_server_once_its_requests_are_answered(tmp_path, exported):
    def is_closed():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", int(server.port))) != 0

    body = json.dumps(BODY).encode()
    with serving(tmp_path, exported("format-1-kinds/bert_mean")) as server:
        connection = server.begun("/rank", len(body), body[:10])
        until(lambda: server.metric("held_body_bytes"))
        server.process.terminate()
        until(is_closed)
        connection.send(body[10:])
        status, reply, _ = reply_on(connection)
        assert (status, len(reply["results"]), server.process.wait(60)) == (200, len(TEXTS), 0)
