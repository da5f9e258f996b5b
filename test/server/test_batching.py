"""Batches of requests, without HTTP."""

import asyncio
import contextlib
import gc
from concurrent.futures import Future

import pytest

from detext import load_model
from detext.inference.loading import BackendConfig
from detext.server import own_api
from detext.server.batching import Batcher
from detext.server.limits import Limits
from detext.server.loaded_model import LoadedModel, Source, scored_together
from detext.server.metrics import Metrics
from detext.server.scoring import encoded
from test.server.servers import QUERY, TEXTS, close
from test.server.test_own_routes import ASKED
from test.support import write_jsonl

pytestmark = pytest.mark.xdist_group("server")
CLIENTS, ROUNDS = 32, 20


def live_futures():
    gc.collect()
    return sum(type(one) is Future for one in gc.get_objects())


def loaded(folder, corpus_file=""):
    files = {"document_vectors_file": "", "first_pass_model_dir": "", "corpus_file": corpus_file}
    source = Source(model_dir=str(folder), rerank_top=10, backend=BackendConfig(), corpus_flags={}, **files)
    return LoadedModel(source, Limits(max_body_mb=1, max_documents=10, max_text_length=99, max_queue=64), "")


def test_requests_of_every_kind_score_together_as_their_whole_rows_do(exported, products, tmp_path):
    folder = exported("format-5-kinds/catalogue")
    model = loaded(folder, write_jsonl(tmp_path / "products.jsonl", products.values()))
    cheaper, renamed, keyless = {"id": "d0-1", "price": 1}, {"id": "d1-2", "title": "rug"}, {"title": "sofa"}
    requests = [["d0-0", "d1-1"], [], [cheaper, "d0-0"], ["d0-0", renamed, cheaper], [keyless, "d0-0"]]
    jobs = [own_api.rank(model, ASKED | {"documents": documents}, {}) for documents in requests]
    tables = [job.keyed and job.keyed.lists.documents for job in jobs]
    assert tables[0] is tables[2] and tables[0].size > len(products) and tables[3].size == 3

    def whole(one):
        return products[one] if isinstance(one, str) else products.get(one.get("id"), {}) | one

    expected = [load_model(folder).rank(documents=map(whole, one), **ASKED) for one in requests]
    for count in (1, 3, 5):
        batch = jobs[:count]
        replies = [job.reply(own)["results"] for job, own in zip(batch, scored_together(batch), strict=True)]
        assert replies == close(expected[:count])


def test_nothing_piles_up_while_the_queue_stays_full(exported):
    job = own_api.rank(loaded(exported("format-1-kinds/bert_mean")), {"query": QUERY, "documents": TEXTS}, {})
    before, held, replies = live_futures(), [], []

    def encode(reply):
        replies.append(reply)
        if len(replies) == CLIENTS * (ROUNDS - 2):
            held.append(live_futures() - before)
        return encoded(reply)

    async def client(batcher):
        for _ in range(ROUNDS):
            await batcher.reply(job)

    async def clients(batcher):
        await asyncio.gather(*(client(batcher) for _ in range(CLIENTS)))

    with contextlib.closing(Batcher("scorer", encode, Metrics())) as batcher:
        asyncio.run(clients(batcher))
    assert len(replies) == CLIENTS * ROUNDS and held[0] <= 3 * CLIENTS
