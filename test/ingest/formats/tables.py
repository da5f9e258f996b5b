"""One small data set, and the many ways in which people save it."""

import csv
import io
import json

import numpy as np

HEADER = ["uid", "query", "doc_id", "doc_title", "price", "docId_brand", "label"]
ROWS = [
    ["007", "NA", "01", "Café crème, 2 l", 4.5, "acme", 1],
    ["7", "null", "02", 'The "best" hat; wool', 1234.25, "bolt", 0],
    ["007", "NA", "03", "Two\nlines", None, "bolt", 0],
    ["a b", "red shoe", "04", "=1+1 shoes", -3.0, "acme", 2],
    ["7", "null", "05", '5" heel', 0.125, "acme", 1],
    ["a b", "red shoe", "06", "", 20.0, "bolt", 0],
]
FLAGS = {
    "doc_text_column_names": "doc_title",
    "doc_id_column_names": "docId_brand",
    "dense_ftrs_column_names": "price",
}
# Worked out by hand: lists in the order of their first rows, and documents in file order.
LISTS = [
    ("007", ["01", "03"], ["NA"], ["Café crème, 2 l", "Two\nlines"], [4.5, None], ["acme", "bolt"], [1, 0]),
    (
        "7",
        ["02", "05"],
        ["null"],
        ['The "best" hat; wool', '5" heel'],
        [1234.25, 0.125],
        ["bolt", "acme"],
        [0, 1],
    ),
    ("a b", ["04", "06"], ["red shoe"], ["=1+1 shoes", ""], [-3, 20], ["acme", "bolt"], [2, 0]),
]
DICTS = [dict(zip(HEADER, row, strict=True)) for row in ROWS]


def plain(records, columns=("query", "doc_title", "price", "docId_brand", "label")):
    def values(column):
        return [v.decode() if isinstance(v, bytes) else None if np.isnan(v) else float(v) for v in column]

    return [(one.uid, one.doc_keys, *(values(one.columns[name]) for name in columns)) for one in records]


def delimited(rows=ROWS, header=HEADER, **dialect):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n", **dialect}).writerows([header, *rows])
    return text.getvalue()


def changed(column, change):
    index = HEADER.index(column)
    return [[*row[:index], change(row[index]), *row[index + 1 :]] for row in ROWS]


def as_lists():
    names = ["uid", "doc_id", "query", "doc_title", "price", "docId_brand", "label"]
    return [dict(zip(names, one, strict=True)) | {"query": one[2][0]} for one in LISTS]


def json_lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)
