"""The rerank APIs of Cohere, Jina, Infinity and Text Embeddings Inference.

Their clients send any model name, and fields of their own. So a field that is not read here is ignored.
"""

import functools
import uuid
from collections.abc import Mapping
from typing import Any

from detext.inference.predictions import Scored
from detext.inference.ranking import list_record
from detext.ingest.records.record import Record
from detext.server import fields, rerank_documents
from detext.server.fields import Fields
from detext.server.loaded_model import Job, LoadedModel
from detext.server.own_api import check_ranks, query_of
from detext.server.refusals import Refusal
from detext.server.relevance import best_first
from detext.version import VERSION

_MOST_RANK_FIELDS = 100
_NO_COLUMNS = {"model", "query", "documents", "texts"}  # These mean the API's, whatever a model reads.


def cohere(served: LoadedModel, body: Fields, url: Mapping[str, str]) -> Job:
    """Reads a request with `documents`."""
    records, given = _records(served, body, "documents"), body["documents"]
    top, echoes = _top(body), fields.switch(body, "return_documents")
    is_raw = fields.switch(body, "raw_scores")
    echoed = [{"text": one} if isinstance(one, str) else one for one in given] if echoes else None

    def reply(scored: list[Scored]) -> Fields:
        results = [
            {"index": index, "relevance_score": score} | ({"document": echoed[index]} if echoed else {})
            for index, score in best_first(served, scored, is_raw)[:top]
        ]
        return {
            "id": str(uuid.uuid4()),
            "model": served.version,
            "results": results,
            **_notes(served, records),
        }

    return Job(served, records, reply)


def either(served: LoadedModel, body: Fields, url: Mapping[str, str]) -> Job:
    """Reads a request with `texts`, as Text Embeddings Inference has it, or else with `documents`."""
    if body.get("texts") is None:
        return cohere(served, body, url)
    if body.get("documents") is not None:
        raise Refusal("texts and documents are both given. Give one of them.")
    records, top = _records(served, body, "texts"), _top(body)
    is_raw, echoed = fields.switch(body, "raw_scores"), fields.switch(body, "return_text") and body["texts"]

    def reply(scored: list[Scored]) -> list[Fields]:
        return [
            {"index": index, "score": score} | ({"text": echoed[index]} if echoed else {})
            for index, score in best_first(served, scored, is_raw)[:top]
        ]

    return Job(served, records, reply)


def info(served: LoadedModel) -> Fields:
    """Describes the model as Text Embeddings Inference does. Dify asks before it sends a request."""
    names = ["relevance"] if served.schema.ranks else list(served.schema.class_names)
    labels = {"id2label": dict(enumerate(names)), "label2id": {name: at for at, name in enumerate(names)}}
    return {
        "model_id": served.version,
        "model_type": {"reranker" if served.schema.ranks else "classifier": labels},
        "max_input_length": served.spec.network.max_len,
        "max_client_batch_size": served.limits.max_documents,
        "max_concurrent_requests": served.limits.max_queue,
        "auto_truncate": True,
        "version": VERSION,
    }


def _top(body: Fields) -> int | None:
    return fields.whole_number(body, "top_n", 0) or None  # vLLM's and LocalAI's clients send 0 for all.


def _notes(served: LoadedModel, records: list[Record]) -> Fields:
    """Returns any warnings, and the bill that clients expect of a service. Words stand in for tokens."""
    names = dict.fromkeys(served.schema.text)
    words = sum(
        text.count(b" ") + 1 for one in records for name in names for text in one.columns[name] if text
    )
    return {
        "usage": {"prompt_tokens": words, "total_tokens": words},
        "meta": {"billed_units": {"search_units": 1}, **rerank_documents.warnings(records)},
    }


def _records(served: LoadedModel, body: Fields, name: str) -> list[Record]:
    """Returns the record of the query and the documents in the field `name`; none if that is empty."""
    check_ranks(served)
    query, given = query_of(served, body), fields.items(body, name, served.limits.max_documents)
    objects = rerank_documents.as_objects(served, given, name, _rank_fields(body))
    if words := _most_words(body):
        cut = functools.partial(_first_words, words)
        objects = [rerank_documents.shortened(served, one, cut) for one in objects]
    known = served.columns.list_fields - _NO_COLUMNS
    columns = served.columns.pruned({field: value for field, value in body.items() if field in known})
    # Search engines send whole fields, and one that is too long must not fail the search.
    query, objects, columns = fields.cut([query, objects, columns], served.limits.max_text_length)
    documents = rerank_documents.by_position(served, objects, name)
    # These clients know nothing of a user, so its columns may be left out. A task may not.
    blank = dict.fromkeys(one for one in served.columns.of_list if one != served.schema.task_id)
    key = rerank_documents.POSITION
    return [list_record(served.predictor, query, documents, blank | columns, key)] if documents else []


def _most_words(body: Fields) -> int | None:
    if body.get("truncation_direction") not in (None, "Right", "right"):
        raise Refusal('truncation_direction must be "Right", because a model reads the start of a text.')
    return fields.whole_number(body, "max_tokens_per_doc", 1)


def _first_words(most: int, text: str) -> str:
    words = text.split(None, most)
    return text[: -len(words[-1])].rstrip() if len(words) > most else text


def _rank_fields(body: Fields) -> list[str]:
    names: list[Any] = (
        [] if body.get("rank_fields") is None else fields.items(body, "rank_fields", _MOST_RANK_FIELDS)
    )
    for index, name in enumerate(names):
        if not isinstance(name, str):
            raise fields.wrong_type(f"rank_fields[{index}]", "a text", name)
    return list(dict.fromkeys(names))
