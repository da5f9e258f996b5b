"""The JSON Schema of each of a model's columns, and requests that work. They hold no training data."""

from typing import Any

from detext.args.column_roles import BOOLEAN, CATEGORY_KINDS, DATE, LIST_KINDS
from detext.server.fields import Fields
from detext.server.loaded_model import LoadedModel
from detext.spec.schema import Schema

_QUERY, _TEXTS = "blue lamp", ("A blue desk lamp", "A red wool rug")


def column_schema(schema: Schema, name: str) -> Fields:
    """Returns a column's JSON Schema, with a value for it as its one example."""
    kind, width = schema.kinds.get(name), schema.dense.get(name, 0)
    if name == schema.task_id:
        return {
            "type": "integer",
            "enum": schema.task_ids,
            "description": "task",
            "examples": schema.task_ids[:1],
        }
    if name in schema.all_sparse:
        meaning = f"sparse: values by feature number, from 0 to {schema.all_sparse[name] - 1}"
        return _nullable("object", meaning, {"0": 1.0}) | {"additionalProperties": {"type": "number"}}
    if kind == DATE:
        return _nullable("string", "date", "2024-03-31")
    if kind == BOOLEAN:
        return _nullable("boolean", "boolean", True)
    if width > 1:
        sized = {"items": {"type": ["number", "null"]}, "minItems": width, "maxItems": width}
        return _nullable("array", f"{width} numbers", [1.0] * width) | sized
    if width:
        return _nullable("number", "number", 1.0)
    if kind in LIST_KINDS:
        return _nullable("array", str(kind), ["example"]) | {"items": {"type": "string"}}
    meaning = kind if kind in CATEGORY_KINDS else "ids" if name in schema.ids else "text"
    return _nullable("string", str(meaning), "example")


def example_columns(model: LoadedModel) -> list[str]:
    """Returns the columns of a classifier's example."""
    return [*filter(None, [model.schema.query]), *model.columns.of_list, *model.columns.of_document]


def own_example(model: LoadedModel) -> Fields:
    """Returns a request to /rank or, for a classifier, to /predict."""
    columns = model.columns
    if not model.schema.ranks:
        return {"examples": _documents(model, example_columns(model))}
    return _list_fields(model, columns.of_list) | {"documents": _documents(model, columns.of_document)}


def rerank_example(model: LoadedModel, field: str) -> Fields:
    """Returns a request to a rerank route, with its documents in `field`."""
    texts = _texts(model) if model.columns.texts else _documents(model, model.columns.of_document)
    return _list_fields(model, list(filter(None, [model.schema.task_id]))) | {field: texts}


def _nullable(kind: str, meaning: str, example: Any) -> Fields:
    return {"type": [kind, "null"], "description": meaning, "examples": [example]}


def _values(model: LoadedModel, names: list[str]) -> Fields:
    return {name: column_schema(model.schema, name)["examples"][0] for name in names}


def _list_fields(model: LoadedModel, columns: list[str]) -> Fields:
    return ({"query": _QUERY} if model.schema.query else {}) | _values(model, columns)


def _texts(model: LoadedModel) -> list[str]:
    return list(_TEXTS[: model.limits.max_documents])


def _documents(model: LoadedModel, columns: list[str]) -> list[Fields]:
    main = [name for name in model.columns.texts[:1] if model.schema.kinds.get(name) not in LIST_KINDS]
    own = [name for name in columns if name == model.columns.key]  # As a feature too, it must differ.
    return [
        _values(model, columns) | dict.fromkeys(main, text) | dict.fromkeys(own, str(index))
        for index, text in enumerate(_texts(model))
    ]
