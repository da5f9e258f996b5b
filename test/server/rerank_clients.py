"""Calls a server with other people's clients. It runs in the environment of install_rerank_clients.sh.

It reads {"url", "key", "query", "texts"} on stdin, and prints what each client made of the replies.
"""

import json
import sys

import dify_plugin  # It patches the sockets, so it comes first.
import haystack
import infinity_client
import litellm
from haystack.utils import Secret
from haystack_integrations.components.rankers.cohere import CohereRanker
from haystack_integrations.components.rankers.jina import JinaRanker
from haystack_integrations.components.rankers.vllm import VLLMRanker
from infinity_client.api.default import rerank
from infinity_client.models import RerankInput
from langchain_cohere import CohereRerank
from langchain_community.document_compressors import InfinityRerank, jina_rerank
from llama_index.core.schema import NodeWithScore, TextNode
from llama_index.postprocessor.jinaai_rerank import JinaRerank
from llama_index.postprocessor.tei_rerank import TextEmbeddingInference

GIVEN = json.load(sys.stdin)
URL, KEY, QUERY, TEXTS = (GIVEN[name] for name in ("url", "key", "query", "texts"))
ALL = len(TEXTS)
jina_rerank.JINA_API_URL = f"{URL}/v1/rerank"  # This client has no setting for it.


def by_haystack(ranker):
    ranked = ranker.run(QUERY, [haystack.Document(content=text) for text in TEXTS])["documents"]
    return [TEXTS.index(one.content) for one in ranked]


def by_langchain(compressor):
    return [one["index"] for one in compressor.rerank(TEXTS, QUERY, top_n=ALL)]


def by_llama_index(processor):
    nodes = [NodeWithScore(node=TextNode(text=text)) for text in TEXTS]
    return [TEXTS.index(one.text) for one in processor.postprocess_nodes(nodes, query_str=QUERY)]


def by_litellm(provider, key):
    reply = litellm.rerank(model=f"{provider}/any", query=QUERY, documents=TEXTS, api_base=URL, api_key=key)
    return [one["index"] for one in reply.results]


def by_dify(key):
    model, credentials = dify_plugin.OAICompatRerankModel([]), {"endpoint_url": f"{URL}/v1", "api_key": key}
    model.validate_credentials("any", credentials)
    return [one.index for one in model.invoke("any", credentials, QUERY, TEXTS).docs]


def infinity(key):
    return infinity_client.AuthenticatedClient(base_url=URL, token=key)


CLIENTS = {
    "haystack cohere": lambda key: by_haystack(
        CohereRanker(api_key=Secret.from_token(key), api_base_url=URL)
    ),
    "haystack jina": lambda key: by_haystack(
        JinaRanker(api_key=Secret.from_token(key), base_url=f"{URL}/v1/rerank")
    ),
    "haystack vllm": lambda key: by_haystack(
        VLLMRanker(model="any", api_key=Secret.from_token(key), api_base_url=f"{URL}/v1")
    ),
    "langchain cohere": lambda key: by_langchain(CohereRerank(model="any", cohere_api_key=key, base_url=URL)),
    "langchain jina": lambda key: by_langchain(jina_rerank.JinaRerank(jina_api_key=key)),
    "langchain infinity": lambda key: by_langchain(
        InfinityRerank(
            model="any",
            client=infinity_client.Client(base_url=URL, headers={"Authorization": f"Bearer {key}"}),
        )
    ),
    "llama-index jina": lambda key: by_llama_index(JinaRerank(top_n=ALL, base_url=f"{URL}/v1", api_key=key)),
    "llama-index tei": lambda key: by_llama_index(
        TextEmbeddingInference(top_n=ALL, base_url=URL, auth_token=f"Bearer {key}")
    ),
    "litellm cohere": lambda key: by_litellm("cohere", key),
    "litellm jina": lambda key: by_litellm("jina_ai", key),
    "litellm vllm": lambda key: by_litellm("hosted_vllm", key),
    "dify": by_dify,
}


def outcome(client, key):
    try:
        return client(key)
    except Exception as error:
        return f"{type(error).__name__}: {error}"


found = {
    "orders": {name: outcome(client, KEY) for name, client in CLIENTS.items()},
    "errors": {name: outcome(client, "wrong") for name, client in CLIENTS.items()},
    "too many": rerank.sync(client=infinity(KEY), body=RerankInput(QUERY, ["a"] * 51)).detail[0].msg,
}
print(json.dumps(found))
