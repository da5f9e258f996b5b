import numpy as np

from detext.pipeline.selection import BatchNegatives, shortened
from test.ingest.reading import batch_of, source_of
from test.support import write_jsonl


def lists_in(batch):
    texts, labels = np.array(batch.column("text").to_pylist()).astype(str), batch.column("label")
    return [
        dict(zip(texts[batch.owners == n], labels[batch.owners == n], strict=True)) for n in range(len(batch))
    ]


def test_long_lists_keep_positives_and_draw_other_negatives_each_time(tmp_path):
    labels = [[0] * 17 + [1, 0, 2], [1, 0], [1] * 9 + [0]]
    rows = [
        {
            "text": list(map(str, range(len(y)))),
            "wide_ftrs": list(range(len(y))),
            "wide_ftrs_sp_idx": list(range(1, len(y) + 1)),
            "label": y,
        }
        for y in labels
    ]
    source = source_of(write_jsonl(tmp_path / "a", rows), tmp_path)
    seen = set()
    for seed in range(40):
        batch = shortened(batch_of(source), source.counts.schema, 5, np.random.default_rng(seed))
        long, short, positives = lists_in(batch)
        assert len(long) == 5 and (long["17"], long["19"]) == (1, 2)
        assert short == {"0": 1, "1": 0} and sorted(positives.values()) == [0, 1, 1, 1, 1]
        numbers, sparse = (
            np.array(batch.column("text").to_pylist()).astype(int),
            batch.entries("wide_ftrs_sp"),
        )
        np.testing.assert_array_equal(batch.column("wide_ftrs")[:, 0], numbers)
        np.testing.assert_array_equal(sparse.features, numbers[sparse.docs] + 1)
        seen |= long.keys()
    assert len(seen) == 20


def test_a_querys_own_positive_is_never_its_negative(tmp_path):
    pairs = [("hat", "cap"), ("Hat ", "beret"), ("head", "cap"), ("rug", "mat"), ("rug", "beret")]
    rows = [{"query": query, "text": [text], "label": [1]} for query, text in pairs]
    source = source_of(write_jsonl(tmp_path / "all", rows), tmp_path, num_negatives=0)
    batch = batch_of(source_of(write_jsonl(tmp_path / "batch", rows[:4]), tmp_path, num_negatives=0))
    assert lists_in(BatchNegatives(source, source.counts.schema)(batch)) == [
        {"cap": 1, "mat": 0},
        {"beret": 1, "mat": 0},
        {"cap": 1, "beret": 0, "mat": 0},
        {"mat": 1, "cap": 0},  # It wants the beret in a record that is not in this batch.
    ]
