"""Fine-tunes a cross-encoder with sentence-transformers, and prints its dev and test scores as one JSON line.

python tune_cross_encoder.py MODEL DATA_FOLDER bce|lambda|listnet RATE SEED

It has what our defaults have: the lists with a positive, about 35 of their pairs in a batch, no dropout,
a warm-up, one epoch, and the best of five checkpoints on dev.
"""

import copy
import json
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import torch
from datasets import Dataset
from sentence_transformers import cross_encoder
from sentence_transformers.cross_encoder import losses
from sklearn.metrics import average_precision_score
from transformers import TrainerCallback, set_seed
from with_torch import LISTS_IN_BATCH, MAX_LENGTH, NO_DROPOUT, TEXTS_IN_PART, Lists, pairs_of

CHECKPOINTS = 5


def objective(name: str, model: Any, lists: Lists) -> tuple[Any, Dataset, dict[str, int]]:
    """Returns the loss, the data in the form that it takes, and the trainer's batch settings."""
    if name == "bce":
        labels = [float(label) for one in lists for label in one["label"]]
        queries, docs = map(list, zip(*pairs_of(lists), strict=True))
        loss = losses.BinaryCrossEntropyLoss(model, pos_weight=torch.tensor(len(labels) / sum(labels) - 1))
        batch = {"per_device_train_batch_size": TEXTS_IN_PART, "gradient_accumulation_steps": 4}
        return loss, Dataset.from_dict({"query": queries, "doc": docs, "label": labels}), batch
    # ListNet's target is the softmax of the labels, which is nearly flat for 0 and 1.
    kind, gain = (losses.ListNetLoss, 20.0) if name == "listnet" else (losses.LambdaLoss, 1.0)
    rows = []
    for one in lists:
        texts, grades = one["doc_text"], gain * np.array(one["label"])
        order = np.argsort(list(map(len, texts)), kind="stable")  # By length, which spares padding.
        rows.append(
            {"query": one["query"], "docs": [texts[i] for i in order], "label": grades[order].tolist()}
        )
    batch = {"per_device_train_batch_size": LISTS_IN_BATCH}
    return kind(model, mini_batch_size=TEXTS_IN_PART), Dataset.from_list(rows), batch


def scores_of(model: Any, lists: Lists) -> np.ndarray:
    return np.asarray(model.predict(pairs_of(lists), batch_size=16, activation_fn=torch.nn.Identity()))


class KeepBest(TrainerCallback):
    """Keeps the weights with the best MAP on dev."""

    def __init__(self, model: Any, dev: Lists) -> None:
        self._model, self._dev = model, dev
        self.best, self.weights = -1.0, None

    def on_step_end(self, args: Any, state: Any, *_: Any, **__: Any) -> None:
        if state.global_step % -(-state.max_steps // CHECKPOINTS) and state.global_step < state.max_steps:
            return
        labels = [one["label"] for one in self._dev]
        scores = np.split(scores_of(self._model, self._dev), np.cumsum(list(map(len, labels)))[:-1])
        found = float(np.mean(list(map(average_precision_score, labels, scores))))
        if found > self.best:
            self.best, self.weights = found, copy.deepcopy(self._model.state_dict())
        self._model.train()


def main(name: str, data: str, loss_name: str, rate: str, seed: str) -> None:
    train, dev, test = (
        [
            one
            for one in map(json.loads, Path(data, f"{split}.jsonl").read_text().splitlines())
            if any(one["label"])
        ]
        for split in ("train", "dev", "test")
    )
    set_seed(int(seed))
    model = cross_encoder.CrossEncoder(name, max_length=MAX_LENGTH, config_kwargs=NO_DROPOUT)
    (loss, dataset, batch), kept = objective(loss_name, model, train), KeepBest(model, dev)
    quiet = {"save_strategy": "no", "report_to": "none", "disable_tqdm": True, "use_cpu": True}
    recipe = {"num_train_epochs": 1, "learning_rate": float(rate), "warmup_steps": 0.1, "weight_decay": 0.01}
    with tempfile.TemporaryDirectory() as folder:
        args = cross_encoder.CrossEncoderTrainingArguments(folder, seed=int(seed), **recipe, **batch, **quiet)
        cross_encoder.CrossEncoderTrainer(model, args, dataset, loss=loss, callbacks=[kept]).train()
    model.load_state_dict(kept.weights)
    print(json.dumps({"dev": kept.best, "test_scores": scores_of(model, test).tolist()}))


if __name__ == "__main__":
    main(*sys.argv[1:])
