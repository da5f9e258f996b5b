"""Builds a model as a run does, without the seconds that training and exporting take."""

import numpy as np
import tensorflow as tf

from detext.ingest.formats.row import Row
from detext.ingest.records.reader import RecordReader
from detext.ingest.records.record import serialized
from detext.model import weights
from detext.model.layers import Dropout
from detext.model.ranker import Ranker
from detext.pipeline.batch import PAIR
from detext.pipeline.featurizer import Featurizer
from detext.pipeline.parsing import parse
from detext.train.preparation.counting import TrainingStatistics
from detext.train.preparation.new_model import new_model
from test.ingest.reading import args_of, roles_of, source_of
from test.support import write_jsonl


class Built:
    """An untrained model for the JSON Lines `rows`. It runs eagerly."""

    def __init__(self, folder, rows, **flags):
        path = write_jsonl(folder / "rows.jsonl", rows)
        roles, schema, _ = roles_of(path, **flags)
        args = args_of(path, **flags).replace(**vars(roles))
        self.spec, initial = new_model(
            args, TrainingStatistics(source_of(path, folder, **flags), schema, args.random_seed)
        )
        self.model, self.featurizer = Ranker(self.spec), Featurizer(self.spec)
        self.variables = weights.variables_of(self.model)
        weights.overlay(self.variables, initial)

    def features(self, rows):
        schema = self.spec.schema
        records = serialized(RecordReader(schema, labelled=False).read(Row(row, "test")) for row in rows)
        return self.featurizer(parse(tf.constant(records), schema)[0])

    def tokens(self, rows):
        """Column → the token ids of each of its texts, repeats included."""
        tokens, places, _ = self.features(rows).fields
        return {name: ids.take(places.get(name, places.get(PAIR))) for name, ids in tokens.items()}

    def scores(self, rows):
        return self.model(self.features(rows), dropout=Dropout()).numpy()


def all_pairs(texts):
    """Each text as a query for all of them."""
    return [
        {"query": query, "doc_text": texts, "label": [int(query == doc) for doc in texts]} for query in texts
    ]


def unit(vectors):
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)
