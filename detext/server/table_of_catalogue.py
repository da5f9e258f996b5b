"""Reads a catalogue as a table."""

import numpy as np

from detext.data.lists import DOCUMENT_KEY
from detext.data.table import Table, strings_of
from detext.errors import DetextError, brief
from detext.ingest.formats.row import Row
from detext.ingest.inputs import corpus
from detext.ingest.records import cells
from detext.ingest.records.keys import Spelling, key_of
from detext.ingest.records.reader import RecordReader


class Catalogue:
    def __init__(self, side, key, names, schema, as_texts):
        self.own_key, reader, held, self.columns = side.key_for(key), RecordReader(schema, False), {}, {}
        rows = side.rows(side.reading)
        if as_texts:
            texts = corpus.documents(side.source, side.reading)
            rows = (Row({"_id": key, **values}, side.origin) for key, values in texts)

        def checked(row, name):
            source = side.source_of(name, row.values, "")
            self.columns |= {name: None} if source else {}
            row = row._replace(values={name: [row.values.get(source)]})
            if name in schema.dense:
                return reader.dense(row, name, 1, schema.dense[name])
            return (reader.strings if name in schema.ids else cells.lines)(row, name, row.values[name])[0]

        for row in rows:
            try:
                if key := key_of(cells.key(row, self.own_key, cells.single(row, self.own_key))):
                    own = [checked(row, name) for name in names]
                    if held.setdefault(key, own) is not own and repr(held[key]) != repr(own):
                        raise row.error(
                            self.own_key, f"an earlier row has the key {brief(key)} too. Remove one."
                        )
            except DetextError as error:
                side.reading.reject(error)
        blank = [checked(Row({}, ""), name) for name in names]
        columns = dict(zip(names, zip(*held.values(), blank, strict=True), strict=True))
        columns[DOCUMENT_KEY] = [*map(str.encode, held), b""]
        strings = {name: strings_of(one) for name, one in columns.items() if name not in schema.dense}
        numbers = {name: np.stack(one) for name, one in columns.items() if name in schema.dense}
        self.table, self.blank_row, self.index = Table(len(held) + 1, strings, numbers), len(held), self
        self.good_rows, self._spelling = np.arange(len(held)), Spelling(held)
        self._rows = {key: row for row, key in enumerate(held)}

    def __len__(self):
        return self.blank_row

    def refuse(self, rows, reading):
        return np.zeros(len(rows), bool)

    def rows_of(self, keys):
        return np.array([self._rows.get(self._spelling.of(key_of(key)), -1) for key in keys], int)
