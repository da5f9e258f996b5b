"""The rerank APIs of Cohere, Jina, Infinity and Text Embeddings Inference.

Their clients send any model name, and fields of their own. So a field that is not read here is ignored.
"""

import functools
import uuid
from collections.abc import Mapping
from typing import Any

import numpy as np

from detext.data.table import bytes_of, taken
from detext.inference.keyed_lists import KeyedLists, ScoredLists
from detext.server import fields, rerank_documents
from detext.server.fields import Fields
from detext.server.loaded_model import Job, LoadedModel
from detext.server.own_api import check_ranks, query_of
from detext.server.refusals import Refusal
from detext.server.relevance import best_first
from detext.version import VERSION

_MOST_RANK_FIELDS = 100
_NO_COLUMNS = {"model", "query", "documents", "texts"}  # These mean the API's, whatever a model reads.


def cohere(model: LoadedModel, body: Fields, url: Mapping[str, str]) -> Job:
    """Reads a request with `documents`."""
    keyed, given = _list(model, body, "documents"), body["documents"]
    top, echoes = _top(body), fields.switch(body, "return_documents")
    is_raw = fields.switch(body, "raw_scores")
    echoed = [{"text": one} if isinstance(one, str) else one for one in given] if echoes else None

    def reply(scored: ScoredLists | None) -> Fields:
        results = [
            {"index": index, "relevance_score": score} | ({"document": echoed[index]} if echoed else {})
            for index, score in best_first(model, scored, is_raw)[:top]
        ]
        return {
            "id": str(uuid.uuid4()),
            "model": model.version,
            "results": results,
            **_notes(model, keyed),
        }

    return Job(model, keyed, reply)


def either(model: LoadedModel, body: Fields, url: Mapping[str, str]) -> Job:
    """Reads a request with `texts`, as Text Embeddings Inference has it, or else with `documents`."""
    if body.get("texts") is None:
        return cohere(model, body, url)
    if body.get("documents") is not None:
        raise Refusal("texts and documents are both given. Give one of them.")
    keyed, top = _list(model, body, "texts"), _top(body)
    is_raw, echoed = fields.switch(body, "raw_scores"), fields.switch(body, "return_text") and body["texts"]

    def reply(scored: ScoredLists | None) -> list[Fields]:
        return [
            {"index": index, "score": score} | ({"text": echoed[index]} if echoed else {})
            for index, score in best_first(model, scored, is_raw)[:top]
        ]

    return Job(model, keyed, reply)


def info(model: LoadedModel) -> Fields:
    """Describes the model as Text Embeddings Inference does. Dify asks before it sends a request."""
    names = ["relevance"] if model.schema.ranks else list(model.schema.class_names)
    labels = {"id2label": dict(enumerate(names)), "label2id": {name: at for at, name in enumerate(names)}}
    return {
        "model_id": model.version,
        "model_type": {"reranker" if model.schema.ranks else "classifier": labels},
        "max_input_length": model.spec.network.max_len,
        "max_client_batch_size": model.limits.max_documents,
        "max_concurrent_requests": model.limits.max_queue,
        "auto_truncate": True,
        "version": VERSION,
    }


def _top(body: Fields) -> int | None:
    return fields.whole_number(body, "top_n", 0) or None  # vLLM's and LocalAI's clients send 0 for all.


def _notes(model: LoadedModel, keyed: KeyedLists | None) -> Fields:
    """Returns any warnings, and the bill that clients expect of a service. Words stand in for tokens."""
    words, unknown = 0, []
    if keyed:
        for name in dict.fromkeys(model.schema.text):
            table, rows = keyed.lists.rows_of(name)
            texts = bytes_of(taken(table.strings[name], rows))
            words += int(np.count_nonzero(texts.values == ord(" ")) + np.count_nonzero(texts.lengths))
        unknown = [f"documents[{index}] has an unknown key." for index in np.flatnonzero(keyed.is_unknown)]
    # Strict clients allow no new field in a result.
    meta: Fields = {"billed_units": {"search_units": 1}} | ({"warnings": unknown} if unknown else {})
    return {"usage": {"prompt_tokens": words, "total_tokens": words}, "meta": meta}


def _list(model: LoadedModel, body: Fields, name: str) -> KeyedLists | None:
    """Returns the list of the query and the documents in the field `name`; None if that is empty."""
    check_ranks(model)
    query, given = query_of(model, body), fields.items(body, name, model.limits.max_documents)
    objects, lookup = rerank_documents.as_objects(model, given, name, _rank_fields(body))
    if words := _most_words(body):
        cut = functools.partial(_first_words, words)
        objects = [rerank_documents.shortened(model, one, cut) for one in objects]
    known = model.columns.list_fields - _NO_COLUMNS
    columns = model.columns.pruned({field: value for field, value in body.items() if field in known})
    # Search engines send whole fields, and one that is too long must not fail the search.
    query, objects, columns = fields.cut([query, objects, columns], model.limits.max_text_length)
    if not objects:
        return None
    documents = model.reader.documents(objects, lookup, may_lack=True)
    for index in np.flatnonzero(~documents.has.any(0)):
        if objects[index].keys().isdisjoint(model.schema.all_sparse):
            raise Refusal(
                f"{name}[{index}] has neither text nor any of the columns {model.columns.of_document}."
            )
    # These clients know nothing of a user, so its columns may be left out. A task may not.
    blank = dict.fromkeys(one for one in model.columns.of_list if one != model.schema.task_id)
    # The reply names documents by position, so several may have one id, as the passages of a page do.
    return model.reader.keyed(query, documents, blank | columns, range(len(objects)))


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
