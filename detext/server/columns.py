"""A model's columns, as a request's objects hold them."""

import itertools
from collections.abc import Mapping
from typing import Any

from detext.ingest.formats.nesting import holds_objects
from detext.spec.schema import Schema

_MAIN_TEXTS = ("text", "body", "content", "contents", "passage")


class Columns:
    """The names of the columns that a model reads, by where a request gives them."""

    def __init__(self, schema: Schema) -> None:
        self._schema = schema
        self.of_list, self.key = schema.list_columns, schema.key_column
        self.of_document = list(dict.fromkeys([*schema.doc_columns, *schema.all_sparse]))
        # The first is the main one, which a document that is a plain text goes to.
        self.texts = sorted(schema.doc_text, key=lambda name: name.removeprefix("doc_") not in _MAIN_TEXTS)
        self.list_fields = _fields_for(self.of_list, "query_")
        self.document_fields = _fields_for(self.of_document, "doc_")
        self._fields = self.list_fields | self.document_fields | _fields_for([schema.query], "")

    def pruned(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """Returns an object without the nested fields that the model does not read.

        Each would become a column, and a list of n objects with different fields would give n² values.
        """
        return {
            name: self._pruned(value, name) if holds_objects(value) else value
            for name, value in given.items()
        }

    def _pruned(self, value: Any, path: str) -> Any:
        if isinstance(value, list):
            return [self._pruned(item, path) for item in value]
        if not isinstance(value, dict):
            return value
        if path in self._schema.all_sparse:
            return [[feature, self._pruned(one, "")] for feature, one in value.items()]
        paths = {name: f"{path}.{name}" for name in value}
        return {name: self._pruned(value[name], one) for name, one in paths.items() if one in self._fields}


def _fields_for(columns: list[str], prefix: str) -> set[str]:
    """Returns the fields that may hold these columns: doc_size.width may be size.width, or be in size."""
    spellings = {*columns, *(name.removeprefix(prefix) for name in columns)}
    return {path for name in spellings for path in itertools.accumulate(name.split("."), "{}.{}".format)}
