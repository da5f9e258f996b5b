"""The rerank APIs of Cohere, Jina, Infinity and Text Embeddings Inference.

Their clients send any model name, and fields of their own. So a field that is not read here is ignored.
"""

import uuid
from collections.abc import Mapping
from typing import Any

import numpy as np

from detext.inference.predictions import Scored, task_of
from detext.inference.ranking import list_record
from detext.ingest.records.record import Record
from detext.server import fields, rerank_documents
from detext.server.fields import Fields
from detext.server.own_api import check_ranks, query_of
from detext.server.refusals import Refusal
from detext.server.served import Job, Served

_MOST_RANK_FIELDS = 100
_NO_COLUMNS = {"model", "query", "documents", "texts"}  # These mean the API's, whatever a model reads.


def cohere(served: Served, body: Fields, url: Mapping[str, str]) -> Job:
    """Reads a request with `documents`."""
    records, given = _records(served, body, "documents"), body["documents"]
    top, echoes = fields.whole_number(body, "top_n", 0), fields.switch(body, "return_documents")
    is_raw = fields.switch(body, "raw_scores")
    echoed = [{"text": one} if isinstance(one, str) else one for one in given] if echoes else None

    def reply(scored: list[Scored]) -> Fields:
        results = [
            {"index": index, "relevance_score": score} | ({"document": echoed[index]} if echoed else {})
            for index, score in _best_first(served, scored, is_raw)[:top]
        ]
        return {"id": str(uuid.uuid4()), "model": served.version, "results": results, "meta": {}}

    return Job(served, records, reply)


def either(served: Served, body: Fields, url: Mapping[str, str]) -> Job:
    """Reads a request with `texts`, as Text Embeddings Inference has it, or else with `documents`."""
    if body.get("texts") is None:
        return cohere(served, body, url)
    if body.get("documents") is not None:
        raise Refusal("texts and documents are both given. Give one of them.")
    records, top = _records(served, body, "texts"), fields.whole_number(body, "top_n", 0)
    is_raw, echoed = fields.switch(body, "raw_scores"), fields.switch(body, "return_text") and body["texts"]

    def reply(scored: list[Scored]) -> list[Fields]:
        return [
            {"index": index, "score": score} | ({"text": echoed[index]} if echoed else {})
            for index, score in _best_first(served, scored, is_raw)[:top]
        ]

    return Job(served, records, reply)


def _records(served: Served, body: Fields, name: str) -> list[Record]:
    """Returns the record of the query and the documents in the field `name`; none if that is empty."""
    check_ranks(served)
    query, given = query_of(served, body), fields.items(body, name, served.limits.max_documents)
    cut = _Cut(body, served.limits.max_text_length)
    objects = rerank_documents.as_objects(served, given, name, _rank_fields(body))
    objects = [rerank_documents.shortened(served, one, cut.document) for one in objects]
    known = served.columns.list_fields - _NO_COLUMNS
    columns = served.columns.pruned({field: value for field, value in body.items() if field in known})
    query = query and query[: cut.characters]
    read = [
        {column: one[column] for column in served.columns.of_document if column in one} for one in objects
    ]
    fields.check_lengths({"query": query, name: read, **columns}, served.limits.max_text_length)
    documents = rerank_documents.by_position(served, objects, name)
    # These clients know nothing of a user, so its columns may be left out. A task may not.
    blank = dict.fromkeys(one for one in served.columns.of_list if one != served.schema.task_id)
    key = rerank_documents.POSITION
    return [list_record(served.predictor, query, documents, blank | columns, key)] if documents else []


class _Cut:
    """How much of each text a request wants read."""

    def __init__(self, body: Fields, most_characters: int) -> None:
        if body.get("truncation_direction") not in (None, "Right", "right"):
            raise Refusal('truncation_direction must be "Right", because a model reads the start of a text.')
        self.characters = most_characters if fields.switch(body, "truncate") else None
        self._words = fields.whole_number(body, "max_tokens_per_doc", 1)

    def document(self, text: str) -> str:
        if self._words and len(words := text.split(None, self._words)) > self._words:
            text = text[: -len(words[-1])].rstrip()
        return text[: self.characters]


def _rank_fields(body: Fields) -> list[str]:
    names: list[Any] = (
        [] if body.get("rank_fields") is None else fields.items(body, "rank_fields", _MOST_RANK_FIELDS)
    )
    for index, name in enumerate(names):
        if not isinstance(name, str):
            raise fields.wrong_type(f"rank_fields[{index}]", "a text", name)
    return list(dict.fromkeys(names))


def _best_first(served: Served, scored: list[Scored], is_raw: bool) -> list[tuple[int, float]]:
    """Returns each document's index and score. The order is the raw scores', since the others saturate."""
    if not scored:
        return []
    [(record, outputs)] = scored
    raw = outputs[:, 0].astype(float)
    if is_raw:
        shown = raw
    elif calibration := served.spec.calibration:
        shown = calibration.curve(task_of(record, served.schema)).probabilities(raw)
    else:
        shown = np.exp(-np.logaddexp(0, -raw))
    order = np.argsort(-raw, kind="stable")
    return list(zip(order.tolist(), shown[order].tolist(), strict=True))
