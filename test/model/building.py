"""Builds a model as a run does, without the seconds that training and exporting take."""

import numpy as np

from detext.features.fields import PAIR
from detext.ingest.formats.row import Row
from detext.ingest.records.reader import RecordReader
from detext.ingest.records.tabulating import lists_of
from detext.model import weights
from detext.model.layers import Dropout
from detext.model.scorer import Scorer
from detext.train.preparation.new_model import new_model
from detext.train.preparation.statistics import TrainingStatistics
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
        self.scorer = Scorer(self.spec)
        self.model, self.featurizer = self.scorer.model, self.scorer.featurizer
        self.variables = self.scorer.variables
        weights.overlay(self.variables, initial)

    def lists(self, rows):
        schema = self.spec.schema
        return lists_of([RecordReader(schema, labelled=False).read(Row(row, "test")) for row in rows], schema)

    def features(self, rows):
        return self.scorer.features(self.lists(rows))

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
