"""Gives the documents of a rerank API, which are texts or objects with any fields, a model's columns."""

from collections.abc import Callable
from typing import Any

from detext.inference.documents import ABSENT, NO_KEY, UNKNOWN, Lookup
from detext.ingest.formats.row import Row
from detext.ingest.records import cells
from detext.server import fields
from detext.server.fields import Fields
from detext.server.loaded_model import LoadedModel
from detext.server.refusals import Refusal


def as_objects(
    model: LoadedModel, given: list[Any], name: str, rank_fields: list[str]
) -> tuple[list[Fields], Lookup | None]:
    """Returns an object of the model's columns for each document in the field `name`, and their rows."""
    for index, one in enumerate(given):
        if not isinstance(one, str | dict):
            raise fields.wrong_type(f"{name}[{index}]", "a text or an object", one)
    are_keys = _are_keys(model, given)
    objects = [_as_object(model, one, are_keys, name, index) for index, one in enumerate(given)]
    lookup = model.catalogue.lookup(objects) if model.catalogue else None
    for index, (one, own) in enumerate(zip(given, objects, strict=True)):
        row = lookup.rows[index] if lookup else NO_KEY
        if lookup and are_keys and row == NO_KEY and isinstance(one, str):  # A sentence among keys.
            row = lookup.rows[index] = UNKNOWN
        if isinstance(one, dict) or (are_keys and rank_fields):
            objects[index] = _in_columns(model, own, row, rank_fields, f"{name}[{index}]")
    return objects, lookup


def shortened(model: LoadedModel, document: Fields, cut: Callable[[str], str]) -> Fields:
    """Returns the document with only the start of each text."""
    texts = {name: document.get(name) for name in model.columns.texts}
    return document | {name: cut(text) for name, text in texts.items() if isinstance(text, str)}


def _are_keys(model: LoadedModel, given: list[Any]) -> bool:
    """Whether the plain strings stand for documents of the catalogue: if any is its key, or all look so."""
    if not (catalogue := model.catalogue):
        return False
    strings = [one for one in given if isinstance(one, str)]
    is_any_known = bool((catalogue.rows_of(strings) >= 0).any())
    return is_any_known or not model.columns.texts or all(map(catalogue.shapes.looks_like_key, strings))


def _as_object(model: LoadedModel, given: str | Fields, are_keys: bool, name: str, index: int) -> Fields:
    """Returns a text, a key or an object as an object. A sentence among keys is read as a text."""
    catalogue, texts = model.catalogue, model.columns.texts
    if isinstance(given, str):
        if catalogue and are_keys and (not texts or catalogue.shapes.may_be_key(given)):
            return catalogue.with_key(given, name, index)
        return {_text_column(model, {}, f"{name}[{index}]"): given}
    own = model.columns.pruned(given)
    if not catalogue or ("text" in own and catalogue.key_in(own) is None):
        return own
    return catalogue.with_key(own, name, index)


def _in_columns(model: LoadedModel, own: Fields, row: int, rank_fields: list[str], where: str) -> Fields:
    """Returns an object with its texts in the model's columns. `row` is its key's in the catalogue."""
    own = _with_prefixes(model, own)
    if not rank_fields and own.get("text") is None:
        return own
    stored: Fields = {}
    if model.catalogue and row >= 0:
        stored = dict.fromkeys(model.catalogue.columns, ABSENT) | model.catalogue.texts_in(row)
    if not rank_fields:
        return own | _placed_text(model, stored | own, where)
    return dict.fromkeys(stored) | _chosen(model, stored | own, rank_fields, where, row == UNKNOWN)


def _with_prefixes(model: LoadedModel, document: Fields) -> Fields:
    """Returns the document with a field such as title under the model's doc_title too."""
    names = model.columns.of_document
    return {f"doc_{name}": value for name, value in document.items() if f"doc_{name}" in names} | document


def _placed_text(model: LoadedModel, document: Fields, where: str) -> Fields:
    """Returns `text` under a text column that the object has not filled itself, unless the model reads it."""
    is_filled = all(document.get(name) is not None for name in model.columns.texts)
    if "text" in model.columns.document_fields or is_filled:
        return {}
    return {_text_column(model, document, where): document["text"]}


def _chosen(
    model: LoadedModel, document: Fields, rank_fields: list[str], where: str, is_unknown: bool
) -> Fields:
    """Keeps only `rank_fields`. Those that are no column are joined, in order, into a text column."""
    columns = model.columns
    # A model's only text column takes all the texts, so that their order is the caller's.
    joined = {name for one in columns.texts for name in (one, one.removeprefix("doc_"))}
    own = columns.document_fields - (joined if len(columns.texts) == 1 else set())
    named = {name: value for name, value in document.items() if name.partition(".")[0] in rank_fields}
    named |= {name: document[name] for name in rank_fields if name in document}
    if not (named or is_unknown):
        raise Refusal(f"{where} has none of the rank_fields.")
    kept = _with_prefixes(model, {name: value for name, value in named.items() if name in own})
    if others := [name for name in rank_fields if name in named and name not in own]:
        column, row = _text_column(model, kept, where), Row({}, where)
        parts = [(column, kept.get(column)), *((name, named[name]) for name in others)]
        texts = (cells.lines(row, name, [value])[0].decode() for name, value in parts)
        kept[column] = " ".join(filter(None, texts))
    return kept


def _text_column(model: LoadedModel, document: Fields, where: str) -> str:
    """Returns the first text column that the document has not filled, or else the main one."""
    texts = model.columns.texts
    if not texts:
        raise Refusal(f"{where}: this model reads no text. Give an object of {model.columns.of_document}.")
    return next((name for name in texts if document.get(name) is None), texts[0])
