"""The BERT peers' side of the speed benchmark. It runs in their own environment, and prints one JSON line.

python with_torch.py cross_train|bi_train|score|onnx float32|bfloat16|int8 TRAIN_FILE DEV_FILE FOLDER
"""

import json
import sys
import time
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from export_onnx import CROSS, exported, quantized
from with_runtimes import MAX_LENGTH, Lists, Pairs, in_batches, onnx_runtime, pairs_of, tokenizer_in

BI = "sentence-transformers/all-MiniLM-L6-v2"
LISTS_IN_BATCH = 4
TEXTS_IN_PART = 8  # A batch is run in parts of similar length, and small ones waste the least on padding.
NO_DROPOUT = {"hidden_dropout_prob": 0.0, "attention_probs_dropout_prob": 0.0}


def trained(trainer: Any, arguments: Any, batch: int, precision: str, folder: Path, **parts: Any) -> float:
    """The share of an epoch that it takes a second. As on our side, the first step is left out."""
    from transformers import TrainerCallback

    ends: list[float] = []

    class Clock(TrainerCallback):
        def on_step_end(self, *_: Any, **__: Any) -> None:
            ends.append(time.perf_counter())

    quiet = {"save_strategy": "no", "report_to": "none", "disable_tqdm": True, "use_cpu": True}
    settings = {"per_device_train_batch_size": batch, "num_train_epochs": 1, "learning_rate": 2e-5}
    args = arguments(
        str(folder / "out"), bf16=precision == "bfloat16", optim="adamw_torch_fused", **settings, **quiet
    )
    trainer(args=args, callbacks=[Clock()], **parts).train()
    return (len(ends) - 1) / len(ends) / (ends[-1] - ends[0])


def by_length(run: Callable[[list[int]], torch.Tensor], lengths: list[int]) -> torch.Tensor:
    """Returns the outputs for all of a batch's texts, given a function for those at some indices."""
    order = np.argsort(lengths)
    parts = np.array_split(order, -(-len(order) // TEXTS_IN_PART))
    return torch.cat([run(part.tolist()) for part in parts])[np.argsort(order)]


def softmax_loss(logits: Iterable[torch.Tensor], labels: Iterable[torch.Tensor]) -> torch.Tensor:
    terms = [(own * scores.float().log_softmax(0)).sum() for scores, own in zip(logits, labels, strict=True)]
    return -torch.stack(terms).mean()


class ListLoss(torch.nn.Module):
    """A cross-encoder's loss. The library's own take the pairs in their order, and so pad more."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, inputs: list[Any], labels: list[torch.Tensor], **_: Any) -> torch.Tensor:
        pairs = [(query, text) for query, texts in zip(*inputs, strict=True) for text in texts]
        logits = by_length(
            lambda part: self.model(self.model.preprocess([pairs[i] for i in part]))["scores"].view(-1),
            [len(query + text) for query, text in pairs],
        )
        return softmax_loss(logits.split(list(map(len, labels))), labels)


def cross_train(precision: str, train: Lists, dev: Lists, folder: Path) -> tuple[float, Any]:
    from datasets import Dataset
    from sentence_transformers.cross_encoder import (
        CrossEncoder,
        CrossEncoderTrainer,
        CrossEncoderTrainingArguments,
    )

    model = CrossEncoder(CROSS, max_length=MAX_LENGTH, config_kwargs=NO_DROPOUT)
    data = Dataset.from_list([{name: one[name] for name in ("query", "doc_text", "label")} for one in train])
    kinds, loss = (CrossEncoderTrainer, CrossEncoderTrainingArguments), ListLoss(model)
    rate = trained(*kinds, LISTS_IN_BATCH, precision, folder, model=model, train_dataset=data, loss=loss)
    return rate * len(pairs_of(train)), model.predict(pairs_of(dev), batch_size=TEXTS_IN_PART)


class EachQueryOnce(torch.nn.Module):
    """A loss on cosines that, like ours, encodes a query once for all its documents."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, features: list[dict[str, Any]], labels: torch.Tensor) -> torch.Tensor:
        queries, docs = features
        _, firsts, places = np.unique(queries["input_ids"].numpy(), True, True, axis=0)
        asked = self._encode(queries, firsts.tolist())[places.ravel()]
        read = by_length(partial(self._encode, docs), docs["attention_mask"].sum(1).tolist())
        logits = 20 * torch.cosine_similarity(asked, read)
        lists = [torch.tensor(places.ravel() == number) for number in range(len(firsts))]
        return softmax_loss((logits[own] for own in lists), (labels[own] for own in lists))

    def _encode(self, texts: dict[str, Any], rows: list[int]) -> torch.Tensor:
        """Encodes some rows, padded only to their own longest."""
        end = texts["attention_mask"][rows].sum(1).max()
        part = {name: one[rows, :end] if torch.is_tensor(one) else one for name, one in texts.items()}
        return self.model(part)["sentence_embedding"]


def bi_train(precision: str, train: Lists, dev: Lists, folder: Path) -> tuple[float, Any]:
    import sentence_transformers as library
    from datasets import Dataset

    class InOrder(library.SentenceTransformerTrainer):
        def get_batch_sampler(self, dataset: Any, batch_size: int, *_: Any, **__: Any) -> Any:
            return torch.utils.data.BatchSampler(range(len(dataset)), batch_size, drop_last=False)

    model = library.SentenceTransformer(BI, config_kwargs=NO_DROPOUT)
    queries, docs = map(list, zip(*pairs_of(train), strict=True))
    data = Dataset.from_dict(
        {"query": queries, "doc": docs, "label": [float(y) for one in train for y in one["label"]]}
    )
    batch = -(-len(docs) * LISTS_IN_BATCH // len(train))
    kinds = InOrder, library.SentenceTransformerTrainingArguments
    rate = trained(
        *kinds, batch, precision, folder, model=model, train_dataset=data, loss=EachQueryOnce(model)
    )
    asked, read = (
        model.encode(list(side), batch_size=TEXTS_IN_PART) for side in zip(*pairs_of(dev), strict=True)
    )
    return rate * len(docs), (asked * read).sum(1)


def fastest(score: Callable[[Pairs, int], Any], pairs: Pairs) -> tuple[float, Any]:
    """With the better of two batch sizes."""
    score(pairs[:32], 16)
    results = []
    for batch in (8, 32):
        start = time.perf_counter()
        scores = score(pairs, batch)
        results.append((len(pairs) / (time.perf_counter() - start), scores))
    return max(results, key=lambda result: result[0])


def score(precision: str, train: Lists, dev: Lists, folder: Path) -> tuple[float, Any]:
    from sentence_transformers import CrossEncoder

    model = CrossEncoder(CROSS, max_length=MAX_LENGTH, model_kwargs={"dtype": getattr(torch, precision)})
    return fastest(
        lambda pairs, batch: model.predict(pairs, batch_size=batch, activation_fn=torch.nn.Identity()),
        pairs_of(dev),
    )


def onnx(precision: str, train: Lists, dev: Lists, folder: Path) -> tuple[float, Any]:
    path = exported(folder) if precision == "float32" else quantized(exported(folder))
    return fastest(partial(in_batches, onnx_runtime(path), tokenizer_in(folder)), pairs_of(dev))


if __name__ == "__main__":
    work, precision, *files, folder = sys.argv[1:]
    train, dev = ([json.loads(line) for line in Path(file).read_text().splitlines()] for file in files)
    works = {one.__name__: one for one in (cross_train, bi_train, score, onnx)}
    rate, scores = works[work](precision, train, dev, Path(folder))
    print(json.dumps({"rate": rate, "scores": np.asarray(scores, float).tolist()}))
