"""Each kind of model, trained briefly on a dozen odd lists."""

import json
import random
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from detext import load_model
from test.support import train, write_jsonl

TEXTS = ["", "lamp", "unseen", "red lamp", "blue rug , Café 東京", "red " * 80]
FEATURES = 7
SPARSE = {"sparse_ftrs_column_names": ["Clicks"], "nums_sparse_ftrs": [FEATURES]}
SHALLOW = {"shallow_tower_sparse_ftrs_column_names": ["Clicks"], "nums_shallow_tower_sparse_ftrs": [FEATURES]}
BERT = {"ftr_ext": "bert", "max_len": 24}
BERT_CONFIG = {
    "vocab_size": 8,
    "hidden_size": 8,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "intermediate_size": 8,
    "max_position_embeddings": 24,
}


class Case(NamedTuple):
    task: str
    columns: str
    flags: dict


CASES = {
    "cnn with everything": Case(
        "ranking",
        "query usr_headline usrId_segment doc_title docId_brand dense_features Clicks task_id",
        {
            **SPARSE,
            **SHALLOW,
            "emb_sim_func": ["inner", "lexical", "maxsim", "knrm"],
            "add_user_projection": True,
        },
    ),
    "lstm, accumulated": Case(
        "ranking",
        "query doc_title",
        {"ftr_ext": "lstm", "bidirectional": True, "rnn_dropout": 0.1, "gradient_accumulation_steps": 2},
    ),
    "cross-encoder": Case(
        "ranking",
        "query doc_title doc_body docId_brand",
        {**BERT, "bert_mode": "cross", "use_bert_dropout": True},
    ),
    "bi-encoder, classes": Case("classification", "doc_title", {**BERT, "lr_bert": 0.05}),
    "ids and sparse, binary": Case("binary_classification", "docId_brand Clicks", SPARSE),
    "cnn, multilabel": Case("multilabel_classification", "doc_title dense_features task_id", {}),
}
PREFIXES = {
    "doc_text": "doc_",
    "user_text": "usr_",
    "doc_id": "docId_",
    "user_id": "usrId_",
    "dense_ftrs": "dense",
}
PER_LIST = ("query", "usr_headline", "usrId_segment", "task_id")
# Task → DeText's outputs with their types and shapes; the first holds the model's own.
OUTPUTS = {
    "ranking": {"detext_ranking_scores": (tf.float32, [None, None])},
    "classification": {
        "detext_cls_logits": (tf.float32, [None, 3]),
        "detext_cls_probabilities": (tf.float32, [None, 3]),
        "detext_cls_predicted_label": (tf.int64, [None]),
    },
    "binary_classification": {
        "detext_cls_logits": (tf.float32, [None]),
        "detext_cls_probabilities": (tf.float32, [None]),
    },
    "multilabel_classification": {
        "detext_cls_logits": (tf.float32, [None, 3]),
        "detext_cls_probabilities": (tf.float32, [None, 3]),
        "detext_cls_predicted_labels": (tf.float32, [None, 3]),
    },
}


def make_lists(case):
    """Twelve of (columns of the list, its documents, its label)."""
    rng = random.Random(0)

    def value(column, index):
        if column == "dense_features":
            return [rng.gauss(0, 3), rng.choice([1.0, 5.0, float("nan")])]
        if column == "Clicks":
            return {feature: rng.random() for feature in rng.sample(range(FEATURES), index % 3)}
        if column == "task_id":
            return 5 + index % 2
        return rng.choice(["", "a", "b", "a b c"]) if "Id_" in column else TEXTS[index % len(TEXTS)]

    lists, names = [], case.columns.split()
    for index in range(12):
        size = 1 + index % 4 if case.task == "ranking" else 1
        docs = [
            {name: value(name, index + 2 * i) for name in names if name not in PER_LIST} for i in range(size)
        ]
        labels = {
            "ranking": [(index + i) % 3 for i in range(size)],
            "classification": "xyz"[index % 3],
            "binary_classification": index % 2,
            "multilabel_classification": list("xyz"[index % 4 :]),
        }
        lists.append(
            ({name: value(name, index) for name in names if name in PER_LIST}, docs, labels[case.task])
        )
    return lists


def as_row(shared, docs, label, ranks):
    row = {
        name: [doc[name] for doc in docs] if ranks else docs[0][name] for name in docs[0] if name != "Clicks"
    }
    if "Clicks" in docs[0]:
        entries = [(index, *entry) for index, doc in enumerate(docs) for entry in doc["Clicks"].items()]
        keys = [*(f"Clicks_indices{axis}" for axis in range(1 + ranks)), "Clicks_values"]
        row |= {key: [entry[place] for entry in entries] for place, key in enumerate(keys, -len(keys))}
    return {**shared, **row, "label": label}


def as_tensors(lists, ranks):
    """The export's inputs, padded as DeText's callers pad them."""
    tensors = {
        name: tf.constant(
            [shared[name] for shared, _, _ in lists], tf.int64 if name == "task_id" else tf.string
        )
        for name in lists[0][0]
    }
    longest = max(len(docs) for _, docs, _ in lists)
    for name in lists[0][1][0]:
        filler = {"dense_features": [0.0, 0.0], "Clicks": {}}.get(name, "")
        grid = [[doc[name] for doc in docs] + [filler] * (longest - len(docs)) for _, docs, _ in lists]
        if name == "Clicks":
            grid = [[[cell.get(feature, 0.0) for feature in range(FEATURES)] for cell in row] for row in grid]
        tensor = tf.constant(grid) if ranks else tf.constant(grid)[:, 0]
        tensors[name] = tf.sparse.from_dense(tensor) if name == "Clicks" else tensor
    return tensors


def keywords(tensors):
    plain = {name: tensor for name, tensor in tensors.items() if name != "Clicks"}
    parts = ("indices", "values", "dense_shape") if "Clicks" in tensors else ()
    return plain | {f"Clicks_{part}": getattr(tensors["Clicks"], part) for part in parts}


class Trained:
    def __init__(self, case, folder):
        self.case, self.ranks, self.lists = case, case.task == "ranking", make_lists(case)
        self.rows = [as_row(*one, self.ranks) for one in self.lists]
        self.file = write_jsonl(folder / "data.jsonl", self.rows)
        flags = {"train_file": self.file, "dev_file": self.file, "task_type": case.task, **case.flags}
        for role, prefix in PREFIXES.items():
            flags[f"{role}_column_names"] = [name for name in case.columns.split() if name.startswith(prefix)]
        if case.flags.get("ftr_ext") == "bert":
            (folder / "config.json").write_text(json.dumps(BERT_CONFIG))
            (folder / "vocab.txt").write_text("[UNK]\n[CLS]\n[SEP]\nred\nblue\nlamp\nrug\ncafe")
            flags |= {"bert_config_file": folder / "config.json", "vocab_file": folder / "vocab.txt"}
        flags |= {"train_batch_size": 3, "test_batch_size": 5, "resume_training": True}
        train(folder / "run", num_train_steps=2, **flags)
        self.run = train(folder / "run", num_train_steps=4, report=True, **flags)
        self.log = (folder / "run" / "logging.txt").read_text()
        assert "In the SavedModel, " in self.log  # It has passed its check.
        self.model, self.saved = load_model(self.run.out_dir), tf.saved_model.load(self.run.export_dir)
        self.signature = self.saved.signatures["serving_default"]

    def served(self, lists):
        """What `predicted` gives, from the SavedModel."""
        outputs = self.signature(**keywords(as_tensors(lists, self.ranks)))
        if not self.ranks:
            return outputs["detext_cls_probabilities"].numpy()
        scores = outputs["detext_ranking_scores"].numpy()
        return np.concatenate([row[: len(docs)] for row, (_, docs, _) in zip(scores, lists, strict=True)])

    def predicted(self, rows):
        found = np.array(
            [row["score" if self.ranks else "probabilities"] for row in self.model.predict(rows)]
        )
        return found[:, 1] if self.case.task == "binary_classification" else found
