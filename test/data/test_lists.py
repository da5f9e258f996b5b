"""`Lists` against plain records, which hold each list's own values."""

from itertools import compress

import numpy as np
import pytest

from detext.data.hashes import list_hashes
from detext.data.lists import Lists
from detext.ingest.lists.assembly import read_records
from detext.ingest.records import tabulating
from test.ingest.reading import input_of, records_of, roles_of, schema_of

ROWS = [
    {
        "uid": f"list {number}",
        "query": f"query {number % 3}",
        "doc_id": [f"key {doc}" for doc in docs],
        "doc_title": [f"title {doc}" for doc in docs],
        "dense_features": [[doc, number] for doc in docs],
        "wide_ftrs_sp_idx": [[doc + 1] for doc in docs],
        "label": [doc % 2 for doc in docs],
        "weight": 1 + number,
    }
    for number, docs in enumerate([[0, 1], [1, 2, 3], [2], [3, 0], [1, 0]])
]


@pytest.fixture(scope="module")
def data():
    return records_of(ROWS), schema_of(ROWS)


def positives():
    """The records of the lists with only their relevant documents."""
    rows = [
        {name: [*compress(one, row["label"])] if isinstance(one, list) else one for name, one in row.items()}
        for row in ROWS
        if any(row["label"])
    ]
    args, schema, _ = roles_of(ROWS)
    return read_records(input_of(rows).read_as(args), schema)


def plain(records):
    return [
        (one.uid, one.doc_keys, {name: list(values) for name, values in one.columns.items()})
        for one in records
    ]


def test_a_document_or_a_query_is_one_row_however_many_lists_have_it(data):
    records, schema = data
    lists = tabulating.lists_of(records, schema)
    assert (len(lists), lists.size, lists.documents.size, lists.queries.size) == (5, 10, 4, 3)
    assert plain(tabulating.records_of(lists, schema)) == plain(records)


def test_parts_have_the_values_of_their_records(data):
    records, schema = data
    lists, chosen = tabulating.lists_of(records, schema), [4, 2, 2]
    part = lists.take(np.array(chosen))
    assert part.documents is lists.documents and part.compacted().documents.size == 3
    others = tabulating.lists_of(records[:2], schema)
    for found, expected in [
        (part, [records[one] for one in chosen]),
        (part.compacted(), [records[one] for one in chosen]),
        (Lists.concat(list(lists.batches(2))), records),
        (Lists.concat([part, others]), [records[one] for one in (*chosen, 0, 1)]),
        (lists.where(lists.of_pairs["label"] > 0), positives()),
    ]:
        assert plain(tabulating.records_of(found, schema)) == plain(expected)


@pytest.mark.parametrize(
    "change",
    [
        {"query": "other"},
        {"doc_title": ["title 1", "title 0"]},
        {"dense_features": [[0, 0], [0, 1]]},
        {"wide_ftrs_sp_idx": [[2], [1]]},
        {"label": [1, 0]},
        {"weight": 7},
    ],
)
def test_a_lists_hash_follows_its_content_and_not_its_table(data, change):
    records, schema = data
    [first, *_] = list_hashes(tabulating.lists_of(records, schema), schema)
    again = records_of([ROWS[1], ROWS[0], ROWS[0] | change])
    assert (list_hashes(tabulating.lists_of(again, schema), schema) == first).tolist() == [False, True, False]
