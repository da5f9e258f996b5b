"""The documents of a file of `detext embed`, by their keys, and their vectors, by their content."""

import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from detext.data.table import Table, strings_of
from detext.errors import DetextError
from detext.inference import vector_files
from detext.inference.backend import SplitBackend
from detext.inference.keyed_lists import KeyedLists
from detext.ingest.catalogues.key_index import KeyIndex
from detext.ingest.catalogues.missing_keys import MissingKeys
from detext.ingest.inputs.input import Input
from detext.spec.schema import Schema

Content = tuple[bytes, ...]  # The values of a document's text and id columns.
Vectors = tuple[Any, ...]  # For each kind, a buffer of the document's float32s.


class StoredVectors:
    """A file that is held in memory. Where files were joined, a key's last row counts."""

    def __init__(self, path: str, stored: pa.Table, texts: list[str], kinds: list[str]) -> None:
        """`texts` names the column of keys and those of the documents, and `kinds` those of vectors."""
        self.path, self._arguments = path, (path, stored, texts, kinds)
        keys, *columns = (stored[name].cast(pa.large_binary()).combine_chunks()[::-1] for name in texts)
        self._index, blank = KeyIndex(keys), strings_of([b""])
        strings = {name: pa.concat_arrays([one, blank]) for name, one in zip(texts[1:], columns, strict=True)}
        self.table = Table(len(stored) + 1, strings)  # Its last row, which is −1, stands for unknown keys.
        contents = zip(*(column.to_pylist() for column in columns), strict=True)
        vectors = zip(*(stored[kind].to_numpy()[::-1] for kind in kinds), strict=True)
        self.vectors: dict[Content, Vectors] = dict(zip(contents, vectors, strict=False))

    @classmethod
    def read(cls, backend: SplitBackend, path: str) -> "StoredVectors":
        texts = vector_files.text_columns(backend.spec.schema)
        stored = vector_files.read(path, backend.fingerprint, texts, backend.widths)
        return cls(path, stored.select([*texts, *backend.widths]), texts, list(backend.widths))

    def __reduce__(self) -> tuple[Any, ...]:
        return StoredVectors, self._arguments

    def rows_of(self, keys: Sequence[Any]) -> np.ndarray:
        """Returns each key's row in `table`, or −1."""
        return self._index.rows_of(keys)

    def check_has(self, columns: list[str]) -> None:
        if lacking := [name for name in columns if name not in self.table.strings]:
            raise DetextError(f"{self.path} does not hold {lacking}, so keys are not enough. Give the texts.")

    def completed(self, batches: Iterable[KeyedLists], schema: Schema, data: Input) -> Iterator[KeyedLists]:
        """Yields the batches of `data`, which have only their documents' keys, with the stored columns."""
        missing = MissingKeys(self.path, schema.key_column)
        for keyed in batches:
            if not (lists := keyed.lists).has_document_keys:
                raise DetextError(
                    f"{data.origin} has neither texts nor keys in {missing.column!r}. Add either."
                )
            rows = self.rows_of(keyed.keys)
            missing.rows += lists.size
            for doc in np.flatnonzero(rows < 0).tolist():
                missing.add(keyed.keys[doc], data.origin)
            used, places = np.unique(rows % self.table.size, return_inverse=True)
            lists = dataclasses.replace(
                lists,
                documents=self.table.take(used),
                document_rows=lists.document_rows.with_values(places),
                of_pairs={name: lists.column(name) for name in (*lists.documents.numbers, *lists.of_pairs)},
            )
            yield dataclasses.replace(keyed, lists=lists, is_unknown=keyed.is_unknown | (rows < 0))
        missing.report(data.context())
