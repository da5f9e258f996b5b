from detext.inference.predictions import batches
from detext.ingest.records.record import Record


def test_long_texts_make_smaller_batches_and_lose_no_record():
    text = bytes(10 << 20)
    records = [Record(1, {"text": [text]}, uid=uid) for uid in range(5)]
    assert [[record.uid for record in batch] for batch in batches(records, 4)] == [[0, 1], [2, 3], [4]]
