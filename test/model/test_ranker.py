"""From vectors to scores, against the same model written out for one document at a time."""

import math
import pickle

import numpy as np
import pytest
import tensorflow as tf

from detext import DetextError
from detext.export.saved_model.featurizer.dense import dense_scaler
from detext.model import weights
from detext.model.layers import Dropout
from detext.model.ranker import Ranker
from detext.model.wide import DenseFeatures
from detext.pipeline.batch import Wide
from detext.spec.dense_scale import RankScale, StandardScale
from test.model.building import Built
from test.model.formulas import assert_same, shaken

ROWS = [
    {
        "query": "red lamp",
        "usr_bio": "likes red",
        "usrId_group": "a",
        "doc_title": ["red lamp", ""],
        "docId_brand": ["a b", ""],
        "dense_features": [[1.0, 7.0], [-2.0, None]],
        "s_indices0": [0, 0, 0, 1],
        "s_indices1": [0, 2, 3, 2],
        "s_values": [0.5, 2.0, -1.0, -3.0],
        "t_indices0": [1],
        "t_indices1": [1],
        "t_values": [4.0],
        "task_id": 7,
        "label": [1, 0],
    },
    {
        "query": "lamp",
        "usr_bio": "",
        "usrId_group": "b",
        "doc_title": ["blue lamp"],
        "docId_brand": ["b rare"],
        "dense_features": [[4.0, 5.0]],
        "s_indices0": [0],
        "s_indices1": [1],
        "s_values": [1.0],
        "task_id": 3,
        "label": [1],
    },
]
FLAGS = {
    "doc_text_column_names": ["doc_title"],
    "user_text_column_names": ["usr_bio"],
    "doc_id_column_names": ["docId_brand"],
    "user_id_column_names": ["usrId_group"],
    "dense_ftrs_column_names": ["dense_features"],
    "num_units": 4,
    "num_filters": 3,
    "filter_window_sizes": [2],
    "num_units_for_id_ftr": 2,
    "num_hidden": [5, 0, 4],
    "emb_sim_func": ["diff", "concat"],
    "sparse_ftrs_column_names": ["s", "t"],
    "sparse_embedding_size": 2,
    "shallow_tower_sparse_ftrs_column_names": ["s"],
    "task_ids": [7, 3],
}
MEANS, DEVIATIONS = [1.0, 6.0], [2.0, 0.0]


class Plain:
    def __init__(self, built):
        self.args, self.ids = built.spec.args, built.spec.vocabularies.ids
        self.weights = {name: parts[0] for name, parts in built.variables.items()}
        tokens, names = built.tokens(ROWS), built.spec.schema.text
        encoded = built.model.deep.encoder([tokens[name] for name in names], dropout=Dropout())
        self.texts = {name: field.vectors for name, field in zip(names, encoded, strict=True)}

    def dense(self, name, vector):
        return tf.tensordot(vector, self.weights[f"{name}/kernel"], 1) + self.weights[f"{name}/bias"]

    def side(self, text, ids, projection):
        rows = [
            self.weights["deep/ids"][self.ids.index(i if i in self.ids else "[UNK]")] for i in ids.split()
        ]
        fields = [text, self.dense("deep/id_projection", tf.reduce_mean(rows, 0) if rows else tf.zeros(2))]
        return (
            [tf.tanh(self.dense(projection, tf.concat(fields, 0)))]
            if self.args.add_doc_projection
            else fields
        )

    def numbers(self, values):
        standard = zip(values, MEANS, DEVIATIONS, strict=True)
        values = tf.constant(
            [0.0 if x is None else (x - mean) / (spread or 1) for x, mean, spread in standard]
        )
        if not self.args.rescale_dense_ftrs:
            return values
        return tf.tanh(values * self.weights["dense/slope"] + self.weights["dense/shift"])

    def sparse(self, table, row, column, doc, combiner):
        keys = [f"{column}_{suffix}" for suffix in ("indices0", "indices1", "values")]
        entries = [
            (f, value) for d, f, value in zip(*(row.get(key, []) for key in keys), strict=True) if d == doc
        ]
        if combiner == "mean":
            entries = [(f, value / sum(max(v, 0) for _, v in entries)) for f, value in entries if value > 0]
        rows = self.weights[table]
        return sum((rows[feature] * value for feature, value in entries), tf.zeros(rows.shape[1]))

    def score(self, owner, doc, place):
        row, args = ROWS[owner], self.args
        docs = self.side(self.texts["doc_title"][place], row["docId_brand"][doc], "deep/doc_projection")
        asking = self.side(self.texts["usr_bio"][owner], row["usrId_group"], "deep/user_projection")
        asking.append(self.texts["query"][owner])
        within = args.sparse_embedding_same_ftr_combiner
        sparse = [
            self.sparse(f"sparse/tables/{i}", row, column, doc, within) for i, column in enumerate("st")
        ]
        sparse = [sum(sparse)] if args.sparse_embedding_cross_ftr_combiner == "sum" else sparse
        numbers, head = (
            self.numbers(row["dense_features"][doc]),
            f"heads/{args.task_ids.index(row['task_id'])}",
        )
        vector = tf.concat([numbers, *sparse, *(a - d for a in asking for d in docs), *docs, *asking], 0)
        for layer in range(2):
            vector = tf.tanh(self.dense(f"{head}/hidden/{layer}", vector))
        linear = tf.tensordot(numbers, self.weights[f"{head}/shortcut"], 1) + self.sparse(
            "shallow/tables/0", row, "s", doc, "sum"
        )
        return self.dense(f"{head}/last", vector) + linear

    def scores(self):
        return tf.stack([self.score(0, 0, 0), self.score(0, 1, 1), self.score(1, 0, 2)])


@pytest.mark.parametrize(
    "flags",
    [
        {"rescale_dense_ftrs": False},
        {
            "add_doc_projection": True,
            "add_user_projection": True,
            "sparse_embedding_same_ftr_combiner": "mean",
            "sparse_embedding_cross_ftr_combiner": "concat",
        },
    ],
)
def test_ids_projections_wide_features_and_heads(flags, tmp_path):
    (tmp_path / "std.pkl").write_bytes(pickle.dumps((MEANS, DEVIATIONS)))
    built = Built(tmp_path, ROWS, std_file=tmp_path / "std.pkl", **FLAGS, **flags)
    assert_same(
        lambda: built.model(built.features(ROWS), dropout=Dropout()),
        lambda: Plain(built).scores(),
        shaken(built.model),
    )


def score_parts(built, rows):
    fields, lexical, wide = built.features(rows)
    return built.model.score_parts(built.model.encode(fields, Dropout()), lexical, wide, Dropout())


def test_a_score_is_the_sum_of_its_named_parts(tmp_path):
    built = Built(tmp_path, ROWS, **FLAGS)
    shaken(built.model)
    parts = score_parts(built, ROWS)
    [table] = built.variables["shallow/tables/0"]
    linear = [0.5 * table[0] + 2 * table[2] - table[3], -3 * table[2], table[1]]
    assert list(parts) == ["head", "shallow_tower"]
    np.testing.assert_allclose(parts["shallow_tower"], linear, atol=1e-6)
    np.testing.assert_allclose(sum(parts.values()), built.scores(ROWS), atol=1e-6)


def test_before_training_the_pretrained_part_is_the_whole_score(tmp_path):
    built = Built(tmp_path, ROWS, ftr_ext="bert", bert_hub_url="cross-encoder/ms-marco-TinyBERT-L2-v2")
    parts = score_parts(built, ROWS)
    assert list(parts) == ["pretrained", "head"] and np.all(parts["pretrained"])
    np.testing.assert_array_equal(parts["pretrained"], built.scores(ROWS))


def test_an_unknown_task_gets_no_head(tmp_path):
    built = Built(tmp_path, ROWS, **FLAGS)
    features = built.features(ROWS)
    unknown = features._replace(wide=features.wide._replace(tasks=tf.constant([7, 99], tf.int64)))
    expected = built.scores(ROWS) * [[1], [1], [0]]
    np.testing.assert_allclose(built.model(unknown, dropout=Dropout()), expected, atol=1e-6)


def test_standardised_features_tame_heavy_tails_and_mark_missing_values():
    scale = StandardScale([2.0, 0.0], [1.0, 3.0], [0.5, 2.0], often_missing=[1])
    raw = tf.constant([[1e6, math.nan], [math.nan, 7.0], [0.0, math.inf]], tf.float64)
    dense = tf.cast(dense_scaler(scale)(raw), tf.float32)
    found = DenseFeatures(scale, rescale=False)(Wide(None, None, dense, {}))
    np.testing.assert_allclose(found, [[(math.asinh(5e5) - 1) * 2, 0, 1], [0, 2, 0], [-2, 1e4, 0]], 1e-6)


def test_a_stand_in_has_inputs_of_its_own():
    scale = RankScale(knots=[[0.0, 9.0]], levels=[[-1.0, 1.0]], spreads=[7.0], outlying=[0], often_missing=[])
    found = DenseFeatures(scale, rescale=False)(Wide(None, None, tf.constant([[-3.0], [0.5], [4.0]]), {}))
    np.testing.assert_allclose(found, [[-3, 2, 0], [0.5, 0, 0], [4, 0, 3]])


@pytest.mark.parametrize(
    "flags",
    [
        {"add_doc_projection": True, "add_user_projection": True},
        {"ftr_ext": "lstm", "num_layers": 2, "bidirectional": True},
        {"ftr_ext": "bert", "bert_hub_url": "cross-encoder/ms-marco-TinyBERT-L2-v2"},
    ],
)
def test_every_variable_has_a_name(flags, tmp_path):
    spec, created = Built(tmp_path, ROWS, **FLAGS, **flags).spec, []

    def note(create, **options):
        created.append(create(**options))
        return created[-1]

    with tf.variable_creator_scope(note):
        model = Ranker(spec)
    named = [part for parts in weights.variables_of(model).values() for part in parts]
    assert sorted(map(id, named)) == sorted(map(id, created))


def test_another_models_weights_are_refused(tmp_path):
    variables = Built(tmp_path, ROWS, **FLAGS).variables
    with pytest.raises(DetextError, match=r"lack deep/ids of shape \(3, 2\)"):
        weights.assign(variables, weights.read(variables) | {"deep/ids": np.zeros((3, 3))})
