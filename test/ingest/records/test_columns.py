"""Reading a column at once gives what reading each of its cells gives: the same values, or an error."""

import functools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from detext import DetextError
from detext.data.table import strings_of
from detext.ingest.formats.column import column_of
from detext.ingest.formats.row import Row
from detext.ingest.records import cells, columns
from detext.ingest.records.reader import RecordReader
from test.ingest.catalogues import CATALOGUE, JUDGMENTS, QUERIES, changed
from test.ingest.reading import schema_of

PLACE = Row({}, "a, line", 1)
NUMBERS = ["1", "-2.5", "1e3", "", " 4", "n/a", "NaN", "inf", "1_0", "0x1F", "1,234.5", "true", "1e39"]
TIMES = ["2024-03-31", "2024-03-31 14:05:00", "2024-03-31T14:05:59.9Z", "1899-01-01 00:00:00+00:00", ""]
TIMES += ["2024-02-30", "2024-03-31 24:00:00", "2024-03-31 23:59:60", "2024/3/1", "2024-03-31T14:05:00+02:00"]


def some(values):
    return st.lists(st.none() | values, min_size=1, max_size=3)


@pytest.fixture(scope="module")
def reader():
    catalogue = changed(
        changed(CATALOGUE, "embedding", [[n, 0.5] for n in range(4)]), "tags", [["a"], ["b"]] * 2
    )
    return RecordReader(schema_of(JUDGMENTS, corpus_file=catalogue, queries_file=QUERIES))


def assert_alike(at_once, each, values):
    try:
        expected = [each(value) for value in values]
    except DetextError:
        with pytest.raises(DetextError):
            at_once(column_of(values))
    else:
        np.testing.assert_array_equal(at_once(column_of(values)), expected)


@given(
    st.tuples(
        st.just("price"), some(st.sampled_from(NUMBERS)) | some(st.integers() | st.floats() | st.booleans())
    )
    | st.tuples(st.just("added"), some(st.sampled_from(TIMES)))
    | st.tuples(
        st.just("embedding"), some(st.lists(st.none() | st.floats(), min_size=2, max_size=3) | st.just([]))
    )
)
def test_numbers(reader, case):
    name, values = case
    assert_alike(
        lambda column: columns.numbers(column, name, reader, PLACE),
        lambda value: reader.column(PLACE._replace(values={name: [value]}), name, 1),
        values,
    )


@given(some(st.text("a \né")) | some(st.integers() | st.floats()) | some(st.lists(st.none() | st.text("a "))))
def test_texts(reader, values):
    read = functools.partial(reader.strings, PLACE, "tags")
    assert_alike(
        lambda column: columns.strings(column, read, True).to_pylist(), lambda one: read([one])[0], values
    )


@given(st.lists(st.sampled_from([*TIMES, *NUMBERS, "1711893900123"]), min_size=1, max_size=2))
def test_times(values):
    assert_alike(
        lambda _: columns.seconds(strings_of(list(map(str.encode, values))), "time", PLACE),
        lambda value: cells.earliest(PLACE._replace(values={"time": value}), "time"),
        values,
    )


@given(st.lists(st.text(" \t\x1c\x85\xa0\u2003\u200b-0017.\né", max_size=6)))
def test_keys_have_one_canonical_form(keys):
    forms = columns.canonical_keys(strings_of(list(map(str.encode, keys))))
    assert forms.to_pylist() == [cells.canonical_key(key).encode() for key in keys]
