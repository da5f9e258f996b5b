import numpy as np

from detext.inference.predictions import in_batches
from detext.ingest.records.record import Record


def test_long_texts_make_smaller_batches_and_lose_no_record():
    text, sizes = bytes(10 << 20), []

    def score(batch):
        sizes.append(len(batch))
        return np.array([[record.uid] for record in batch])

    records = [Record(1, {"text": [text]}, uid=uid) for uid in range(5)]
    assert [one.outputs.item() for one in in_batches(records, 4, score)] == list(range(5))
    assert sizes == [2, 2, 1]
