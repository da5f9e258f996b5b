"""A small shop in three tables: judgments, a catalogue and queries, and the ways in which they are saved."""

import csv

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from test.ingest.reading import roles_of
from test.support import write_jsonl

CATALOGUE = [
    {"id": 1, "title": "red shoe", "color": "Blue Black", "price": 4.5, "new": True, "added": "1970-01-02"},
    {"id": 2, "title": "wool hat", "color": "Blue", "price": None, "new": False, "added": "1970-01-11"},
    {"id": 3, "title": "Café, 2 l", "color": "Blue", "price": 20.0, "new": False, "added": None},
    {"id": 4, "title": "red hat", "color": "Blue Black", "price": 0.25, "new": True, "added": "1971-01-01"},
]
QUERIES = [
    {"query_id": "a", "text": "shoes", "device": "phone", "age": 30},
    {"query_id": "b", "text": "hats", "device": "desk top", "age": 41},
]
JUDGMENTS = [
    {"query_id": "a", "product_id": 1, "grade": 2},
    {"query_id": "b", "product_id": 4, "grade": 1},
    {"query_id": "a", "product_id": 3, "grade": 0},
    {"query_id": "b", "product_id": 2, "grade": 2},
    {"query_id": "b", "product_id": 1, "grade": 0},
]
# Joined by hand. A date is its days since 1970, and a query's number is repeated for each document.
JOINED = [
    {
        "grade": [2, 0],
        "query": ["shoes"],
        "device": ["phone"],
        "age": [30, 30],
        "title": ["red shoe", "Café, 2 l"],
        "color": ["Blue Black", "Blue"],
        "price": [4.5, 20],
        "new": [1, 0],
        "added": [1, None],
    },
    {
        "grade": [1, 2, 0],
        "query": ["hats"],
        "device": ["desk top"],
        "age": [41, 41, 41],
        "title": ["red hat", "wool hat", "red shoe"],
        "color": ["Blue Black", "Blue", "Blue Black"],
        "price": [0.25, None, 4.5],
        "new": [1, 0, 1],
        "added": [365, 10, 1],
    },
]


def saved(path, rows):
    """Saves the rows in the format that the path's ending names. For "frame" it returns a DataFrame."""
    header = list(dict.fromkeys(name for row in rows for name in row))
    table = [header, *([row.get(name) for name in header] for row in rows)]
    if path.suffix == ".frame":
        return pd.DataFrame(rows)
    if path.suffix == ".jsonl":
        write_jsonl(path, rows)
    elif path.suffix == ".parquet":
        pq.write_table(pa.Table.from_pylist(rows), path)
    elif path.suffix == ".xlsx":
        book = openpyxl.Workbook()
        for cells in table:
            book.active.append(cells)
        book.save(path)
    else:
        with open(path, "w", newline="", encoding="utf-8") as file:
            csv.writer(file, delimiter="\t" if path.suffix == ".tsv" else ",").writerows(table)
    return str(path)


def plain(records):
    """Each record's columns as lists of texts or numbers, with None for NaN."""

    def values(column):
        return [v.decode() if isinstance(v, bytes) else None if np.isnan(v) else float(v) for v in column]

    return [{name: values(column) for name, column in one.columns.items()} for one in records]


def column(records, name):
    return [one[name] for one in plain(records)]


def found_roles(data, **flags):
    """The role of each column that has one of --column_roles."""
    return dict(entry.split("=") for entry in roles_of(data, **flags)[0].column_roles)


def changed(rows, name, values):
    return [row | {name: value} for row, value in zip(rows, values, strict=True)]


def renamed(rows, **new):
    return [{new.get(name, name): value for name, value in row.items()} for row in rows]
