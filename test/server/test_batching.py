"""The batcher by itself, under a load that never lets its queue run empty."""

import asyncio
import contextlib
import gc
from concurrent.futures import Future

import pytest

from detext.inference.loading import BackendConfig
from detext.server import own_api
from detext.server.batching import Batcher
from detext.server.limits import Limits
from detext.server.loaded_model import LoadedModel, Source
from detext.server.metrics import Metrics
from detext.server.scoring import encoded
from test.server.servers import QUERY, TEXTS

pytestmark = pytest.mark.xdist_group("server")
CLIENTS, ROUNDS = 32, 20


def live_futures():
    gc.collect()
    return sum(type(one) is Future for one in gc.get_objects())


def test_nothing_piles_up_while_the_queue_stays_full(exported):
    unused = dict.fromkeys(["document_vectors_file", "first_pass_model_dir", "corpus_file"], "")
    folder = str(exported("format-1-kinds/bert_mean"))
    source = Source(model_dir=folder, rerank_top=10, backend=BackendConfig(), reading={}, **unused)
    served = LoadedModel(
        source, Limits(max_body_mb=1, max_documents=10, max_text_length=99, max_queue=64), ""
    )
    job = own_api.rank(served, {"query": QUERY, "documents": TEXTS}, {})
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
