"""Gives the documents of a rerank API, which are texts or objects with any fields, a model's columns."""

from collections.abc import Callable
from typing import Any

from detext.inference.ranking import whole_documents
from detext.ingest.formats.row import Row
from detext.ingest.records import cells
from detext.ingest.records.record import Record
from detext.ingest.records.unknown_keys import UNKNOWN, marked
from detext.server import fields
from detext.server.fields import Fields
from detext.server.loaded_model import LoadedModel
from detext.server.refusals import Refusal

POSITION = "<position>"  # The key of a document. The model's own key may be one of its features.


def as_objects(served: LoadedModel, given: list[Any], name: str, rank_fields: list[str]) -> list[Fields]:
    """Returns an object for each document in the field `name`, with its texts in the model's columns."""
    are_keys, objects = _are_keys(served, given), list[Fields]()
    for index, one in enumerate(given):
        where = f"{name}[{index}]"
        if not isinstance(one, str | dict):
            raise fields.wrong_type(where, "a text or an object", one)
        if isinstance(one, str) and not are_keys:
            objects.append({_text_column(served, {}, where): one})
            continue
        own = _with_prefixes(served, _completed(served, one, where))
        if not rank_fields:
            objects.append(_whole(served, own, where))
        else:
            objects.append(_chosen(served, own, rank_fields, where) | {UNKNOWN: own.get(UNKNOWN)})
    return objects


def warnings(records: list[Record]) -> Fields:
    """Returns what Cohere's `meta` says of unknown keys. Strict clients allow no new field in a result."""
    unknown = [index for record in records for index in marked(record)]
    return {"warnings": [f"documents[{index}] has an unknown key." for index in unknown]} if unknown else {}


def shortened(served: LoadedModel, document: Fields, cut: Callable[[str], str]) -> Fields:
    """Returns the document with only the start of each text."""
    texts = {name: document.get(name) for name in served.columns.texts}
    return document | {name: cut(text) for name, text in texts.items() if isinstance(text, str)}


def by_position(served: LoadedModel, objects: list[Fields], name: str) -> list[Any]:
    """Returns the documents with every column, and with their positions as their keys.

    The reply names them by position, so several may have one id, as the passages of a page do.
    """
    columns, documents = served.columns, []
    # The library takes the columns with a role as missing by itself, and warns of them.
    blank = dict.fromkeys(one for one in columns.of_document if one not in served.schema.kinds)
    # An object that has a text is whole, so it needs no stored vector.
    whole = [one if one.keys().isdisjoint(columns.texts) else blank | one for one in objects]
    for index, document in enumerate(whole_documents(served.predictor, whole)):
        if document.keys().isdisjoint(columns.of_document):
            raise Refusal(f"{name}[{index}] has neither text nor any of the columns {columns.of_document}.")
        documents.append({**blank, **document, POSITION: index})
    return documents


def _are_keys(served: LoadedModel, given: list[Any]) -> bool:
    """Whether the plain strings stand for documents of the catalogue: if any is its key, or all look so."""
    if not (catalogue := served.catalogue):
        return False
    strings = [one for one in given if isinstance(one, str)]
    is_any_known = any(one in catalogue for one in strings)
    return is_any_known or not served.columns.texts or all(map(catalogue.shapes.looks_like_key, strings))


def _completed(served: LoadedModel, given: Any, where: str) -> Fields:
    """Returns a key or an object with the catalogue's columns. A sentence among keys is read as a text."""
    catalogue, own = served.catalogue, served.columns.pruned(given) if isinstance(given, dict) else given
    if not catalogue or (isinstance(own, dict) and "text" in own and catalogue.key_in(own) is None):
        return dict(own)
    if isinstance(own, str) and served.columns.texts and not catalogue.shapes.may_be_key(own):
        return {_text_column(served, {}, where): own, UNKNOWN: True}
    return catalogue.completed(own, where)


def _with_prefixes(served: LoadedModel, document: Fields) -> Fields:
    """Returns the document with a field such as title under the model's doc_title too."""
    names = served.columns.of_document
    return {f"doc_{name}": value for name, value in document.items() if f"doc_{name}" in names} | document


def _whole(served: LoadedModel, document: Fields, where: str) -> Fields:
    """Puts `text` into a text column that the object has not filled itself, unless the model reads it."""
    is_filled = all(document.get(name) is not None for name in served.columns.texts)
    if document.get("text") is None or "text" in served.columns.document_fields or is_filled:
        return document
    return document | {_text_column(served, document, where): document["text"]}


def _chosen(served: LoadedModel, document: Fields, rank_fields: list[str], where: str) -> Fields:
    """Keeps only `rank_fields`. Those that are no column are joined, in order, into a text column."""
    columns = served.columns
    # A model's only text column takes all the texts, so that their order is the caller's.
    joined = {name for one in columns.texts for name in (one, one.removeprefix("doc_"))}
    own = columns.document_fields - (joined if len(columns.texts) == 1 else set())
    named = {name: value for name, value in document.items() if name.partition(".")[0] in rank_fields}
    named |= {name: document[name] for name in rank_fields if name in document}
    if not (named or document.get(UNKNOWN)):
        raise Refusal(f"{where} has none of the rank_fields.")
    kept = _with_prefixes(served, {name: value for name, value in named.items() if name in own})
    if others := [name for name in rank_fields if name in named and name not in own]:
        column, row = _text_column(served, kept, where), Row({}, where)
        parts = [(column, kept.get(column)), *((name, named[name]) for name in others)]
        texts = (cells.lines(row, name, [value])[0].decode() for name, value in parts)
        kept[column] = " ".join(filter(None, texts))
    return kept


def _text_column(served: LoadedModel, document: Fields, where: str) -> str:
    """Returns the first text column that the document has not filled, or else the main one."""
    texts = served.columns.texts
    if not texts:
        raise Refusal(f"{where}: this model reads no text. Give an object of {served.columns.of_document}.")
    return next((name for name in texts if document.get(name) is None), texts[0])
