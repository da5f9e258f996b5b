"""/rank and /predict, which take a model's own columns and give the rows of the Python API."""

from collections.abc import Container, Mapping
from typing import Any

from detext.inference.keyed_lists import KeyedLists, ScoredLists
from detext.inference.predictions import best_first, predictions
from detext.ingest.formats.nesting import flattened
from detext.ingest.formats.row import Row
from detext.ingest.records.reader import RecordReader
from detext.ingest.records.record import Record
from detext.ingest.records.tabulating import lists_of, with_identities
from detext.server import fields
from detext.server.fields import Fields
from detext.server.loaded_model import Job, LoadedModel
from detext.server.refusals import Refusal

_IN_URL = {"true": True, "false": False}


def rank(model: LoadedModel, body: Fields, url: Mapping[str, str]) -> Job:
    """Reads a request to /rank. Every field that is no option is one of the list's columns."""
    check_ranks(model)
    given = fields.items(body, "documents", model.limits.max_documents)
    fields.check_lengths(body, model.limits.max_text_length)
    own = {name: value for name, value in body.items() if name not in ("query", "documents")}
    probabilities, explain = (
        _take_option(name, own, url, model.columns.of_list) for name in ("probabilities", "explain")
    )
    extras = model.extras(len(given), probabilities, explain)
    query, columns = query_of(model, body), model.columns.pruned(own)
    documents = [_document(model, index, one) for index, one in enumerate(given)]
    lookup = model.catalogue.lookup(documents) if model.catalogue else None

    def reply(scored: ScoredLists | None) -> Fields:
        return {"results": best_first(scored, model.schema, extras) if scored else []}

    return Job(model, model.reader.read(query, documents, columns, lookup), reply, explain)


def predict(model: LoadedModel, body: Fields, url: Mapping[str, str]) -> Job:
    """Reads a request to /predict."""
    if model.schema.ranks:
        raise Refusal("This model is a ranker. Use /rank, or a rerank route such as /v2/rerank.", 404)
    given = fields.items(body, "examples", model.limits.max_documents)
    fields.check_lengths(body, model.limits.max_text_length)
    explain = _take_option("explain", body, url, ())
    if unknown := [name for name, value in body.items() if name != "examples" and value is not None]:
        raise Refusal(f"{unknown[0]}: there is no such field. Give each column within its example.")
    schema, extras = model.schema, model.extras(len(given), False, explain)
    records = [_example(model, *one) for one in enumerate(given)]
    keyed = KeyedLists.of(with_identities(lists_of(records, schema), records)) if records else None

    def reply(scored: ScoredLists | None) -> Fields:
        return {
            "results": list(predictions(scored, schema, extras) if scored else ()),
            "classes": schema.class_names,
        }

    return Job(model, keyed, reply, explain)


def check_ranks(model: LoadedModel) -> None:
    if not model.schema.ranks:
        raise Refusal("This model is a classifier, and does not rank. Use /predict.", 404)


def query_of(model: LoadedModel, body: Fields) -> str | None:
    query = body.get("query")
    if not isinstance(query, str) and (query is not None or model.schema.query):
        raise fields.wrong_type("query", "a text", query)
    return query


def _take_option(name: str, body: Fields, url: Mapping[str, str], columns: Container[str]) -> bool:
    """Returns an option and removes it from the body. If a column has its name, only the URL gives it."""
    in_body = None if name in columns else body.pop(name, None)
    return fields.switch({name: _IN_URL.get(url[name], url[name]) if name in url else in_body}, name)


def _document(model: LoadedModel, index: int, given: Any) -> Any:
    if given is None:
        raise fields.wrong_type(f"documents[{index}]", "an object", given)
    if isinstance(given, list):  # It may be the value of the only column.
        [given] = model.columns.pruned({"": given}).values()
    document = model.columns.pruned(given) if isinstance(given, dict) else given
    return document if model.catalogue is None else model.catalogue.with_key(document, "documents", index)


def _example(model: LoadedModel, index: int, given: Any) -> Record:
    schema, where = model.schema, f"examples[{index}]"
    if isinstance(given, str) and len(schema.text) == 1:
        given = {schema.text[0]: given}
    if not isinstance(given, dict):
        raise fields.wrong_type(where, "an object", given)
    values = dict(flattened(model.columns.pruned(given)))
    for name in schema.all_sparse:
        values |= _sparse(name, values.pop(name, None), where)
    # An example may leave out a column that has a role, though not all of them.
    lacking = {} if schema.kinds.keys().isdisjoint(values) else dict.fromkeys(schema.kinds)
    record = RecordReader(schema, labelled=False).read(Row(lacking | values, where))
    record.index = index
    return record


def _sparse(name: str, pairs: Any, where: str) -> Fields:
    """Returns a sparse column's (feature number, value) pairs as a record stores them."""
    if pairs is None:
        return {}
    if not (isinstance(pairs, list) and all(isinstance(one, list) and len(one) == 2 for one in pairs)):
        raise fields.wrong_type(f"{where}.{name}", "an object of feature numbers and their values", pairs)
    return {f"{name}_indices0": [one[0] for one in pairs], f"{name}_values": [one[1] for one in pairs]}
