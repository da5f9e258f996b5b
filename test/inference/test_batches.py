import numpy as np

from detext.data.lists import Lists
from detext.data.packed import Packed
from detext.data.table import Table
from detext.inference.predictor import bounded


def test_long_texts_make_smaller_batches_and_lose_no_list():
    documents, rows = Table.of_distinct({"text": [bytes(10 << 20)] * 5 + [b""] * 6}, 11)
    lists = Lists(Table(1, {}), documents, np.zeros(11, int), Packed.even(rows, 1), {"number": np.arange(11)})
    numbers = [batch.of_pairs["number"].tolist() for batch in bounded(lists, 4)]
    assert numbers == [[0, 1], [2, 3], [4, 5, 6, 7], [8, 9, 10]]
