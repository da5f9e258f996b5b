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


def example_columns(served: LoadedModel) -> list[str]:
    """Returns the columns of a classifier's example."""
    return [*filter(None, [served.schema.query]), *served.columns.of_list, *served.columns.of_document]


def own_example(served: LoadedModel) -> Fields:
    """Returns a request to /rank or, for a classifier, to /predict."""
    columns = served.columns
    if not served.schema.ranks:
        return {"examples": _documents(served, example_columns(served))}
    return _asked(served, columns.of_list) | {"documents": _documents(served, columns.of_document)}


def rerank_example(served: LoadedModel, field: str) -> Fields:
    """Returns a request to a rerank route, with its documents in `field`."""
    texts = _texts(served) if served.columns.texts else _documents(served, served.columns.of_document)
    return _asked(served, list(filter(None, [served.schema.task_id]))) | {field: texts}


def _nullable(kind: str, meaning: str, example: Any) -> Fields:
    return {"type": [kind, "null"], "description": meaning, "examples": [example]}


def _values(served: LoadedModel, names: list[str]) -> Fields:
    return {name: column_schema(served.schema, name)["examples"][0] for name in names}


def _asked(served: LoadedModel, columns: list[str]) -> Fields:
    return ({"query": _QUERY} if served.schema.query else {}) | _values(served, columns)


def _texts(served: LoadedModel) -> list[str]:
    return list(_TEXTS[: served.limits.max_documents])


def _documents(served: LoadedModel, columns: list[str]) -> list[Fields]:
    main = [name for name in served.columns.texts[:1] if served.schema.kinds.get(name) not in LIST_KINDS]
    own = [name for name in columns if name == served.columns.key]  # As a feature too, it must differ.
    return [
        _values(served, columns) | dict.fromkeys(main, text) | dict.fromkeys(own, str(index))
        for index, text in enumerate(_texts(served))
    ]
