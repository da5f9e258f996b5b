"""A pretrained model's heads, what training and exporting do with it, and the models that are refused."""

import json
import os
import re
import shutil
import socket
import string
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

from detext import DetextArg, DetextError, load_model
from detext.export.stored import load_scorer
from detext.model import weights
from detext.pretrained import heads
from detext.pretrained.families.bert import BERT
from detext.pretrained.hub import HubModel
from detext.pretrained.loading import Pretrained
from detext.spec.weights import ENCODER
from detext.train.loop.trainer import _settles_most_texts
from detext.train.preparation.job import first_job
from test.model.building import Built, all_pairs
from test.pretrained.tiny_models import (
    LISTS,
    MAX_LEN,
    TEXTS,
    TINY_BERT,
    TINY_RANKER,
    VOCABULARY,
    pretrained,
    with_config,
)
from test.support import SAMPLES, read_jsonl, train, write_jsonl

pytestmark = pytest.mark.xdist_group("bert")

CONFIG = {
    "vocab_size": len(VOCABULARY),
    "hidden_size": 8,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "intermediate_size": 8,
    "max_position_embeddings": 32,
}


@pytest.mark.parametrize(
    ("changes", "sign"),
    [
        ({"architectures": None}, 1),
        ({"id2label": {"0": "NEGATIVE", "1": "POSITIVE"}}, 1),
        ({"id2label": {"0": "other", "1": "answer"}}, 1),
        ({"id2label": {"0": "Relevant", "1": "Irrelevant"}}, -1),
        ({"id2label": {"0": "paraphrase", "1": "not-paraphrase"}}, -1),
        ({"id2label": None, "label2id": {"true": 0, "false": 1}}, -1),
    ],
)
def test_the_labels_names_tell_the_positive_one(changes, sign, oracle, tmp_path):
    model = HubModel(with_config(oracle["two_labels"][0], tmp_path, **changes), "bert_hub_url")
    assert Pretrained(model).has_ranking_head
    _, bias = heads.ranking_head(model, BERT, 16)
    first, second = model.tensor("classifier.bias")
    assert bias == [sign * (second - first)]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["two_labels", "modern_ranker"])
def test_a_teacher_has_pytorchs_scores(name, oracle, tmp_path):
    place, expected = oracle[name]
    short = [
        index for index, text in enumerate(TEXTS) if 3 * len(text) < MAX_LEN and text.isascii()
    ]  # Uncut.
    data = write_jsonl(tmp_path / "data.jsonl", all_pairs([TEXTS[index] for index in short]))
    train(
        tmp_path / "run",
        train_file=data,
        dev_file=data,
        teacher=place,
        use_teacher_embeddings=True,
        num_units=None,
        num_train_steps=0,
    )
    [scores] = safetensors.numpy.load_file(tmp_path / "run/checkpoints/teacher.safetensors").values()
    np.testing.assert_allclose(
        scores, np.reshape(expected, (len(TEXTS), -1))[np.ix_(short, short)].ravel(), atol=1e-4
    )


@pytest.mark.parametrize(
    ("name", "flags", "line"),
    [
        ("three_labels", {}, "warning: .*head with 3 labels is dropped"),
        ("two_labels", {"bert_mode": "bi"}, "warning: .*head with 2 labels is dropped"),
        ("modular_ranker", {"bert_mode": "bi"}, "warning: .*its head is dropped"),
        ("distilled", {}, "head of DistilBertForMaskedLM is dropped"),
    ],
)
def test_a_dropped_head_is_logged(name, flags, line, oracle, tmp_path, logged):
    built = pretrained(tmp_path, str(Path(oracle["mean"][0]).with_name(name)), **flags)
    assert built.spec.args.bert_mode == "bi" and re.search(line, "\n".join(logged))


def test_a_missing_shard_is_named(oracle, tmp_path):
    last = max(Path(shutil.copytree(oracle["sharded"][0], tmp_path / "model")).glob("*.safetensors"))
    last.unlink()
    with pytest.raises(DetextError, match=f"{last.name} is missing"):
        pretrained(tmp_path, str(last.parent))


@pytest.fixture(scope="module")
def products():
    return read_jsonl(SAMPLES / "test.jsonl")[:12]


@pytest.fixture(scope="module")
def checkpoint_scores(products, tmp_path_factory):
    """The cross-encoder's, from the text alone."""
    texts = [{key: row[key] for key in ("query", "doc_title", "label")} for row in products]
    return pretrained(tmp_path_factory.mktemp("text"), TINY_RANKER, texts).scores(texts)[:, 0]


@pytest.fixture(scope="module")
def untrained(tmp_path_factory):
    return train(tmp_path_factory.mktemp("run"), ftr_ext="bert", bert_hub_url=TINY_RANKER, num_train_steps=0)


def scores_of(run, rows):
    return np.array([row["score"] for row in load_model(run.out_dir).predict(rows)])


@pytest.mark.slow
def test_no_steps_rank_as_the_checkpoint_does_beside_ids_and_numbers(untrained, products, checkpoint_scores):
    np.testing.assert_allclose(scores_of(untrained, products), checkpoint_scores, atol=1e-4)


@pytest.mark.slow
def test_a_few_steps_keep_the_ranking(untrained, products, checkpoint_scores, tmp_path):
    run = train(tmp_path, ftr_ext="bert", bert_hub_url=TINY_RANKER, num_train_steps=5)
    scores = scores_of(run, products)
    assert np.abs(scores - checkpoint_scores).max() > 1e-3
    assert np.corrcoef(scores, checkpoint_scores)[0, 1] > 0.98
    assert run.dev["ndcg@10"] > untrained.dev["ndcg@10"] - 0.01


@pytest.mark.slow
def test_the_export_needs_no_hub(untrained, products, checkpoint_scores, tmp_path):
    script = """
import json, sys, detext
model = detext.load_model(sys.argv[1])
print(json.dumps([row["score"] for row in model.predict(json.load(sys.stdin))]))
"""
    done = subprocess.run(
        [sys.executable, "-c", script, untrained.export_dir],
        input=json.dumps(products),
        env=os.environ | {"HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path)},
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == 0, done.stderr
    np.testing.assert_allclose(json.loads(done.stdout), checkpoint_scores, atol=1e-4)
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("positives", "flags", "skips"),
    [
        (2, {}, True),
        (3, {}, False),
        (2, {"max_list_size": 4}, False),
        (2, {"use_bert_dropout": True}, False),
        (2, {"weight_column_name": "worth"}, False),
    ],
)
def test_settled_texts_are_skipped_where_most_are_negatives(positives, flags, skips, tmp_path):
    rows = [{"query": "ice", "worth": 2, "text": TEXTS, "label": [1] * positives + [0] * (8 - positives)}]
    file, model = write_jsonl(tmp_path / "rows.jsonl", rows), {"ftr_ext": "bert", "bert_hub_url": TINY_RANKER}
    args = DetextArg(train_file=file, dev_file=file, out_dir="unused", **model, **flags)
    assert _settles_most_texts(first_job(args, str(tmp_path))) == skips


@pytest.mark.slow
def test_a_rate_of_zero_freezes_bert_alone(tmp_path):
    run = train(tmp_path / "run", ftr_ext="bert", bert_hub_url=TINY_BERT, lr_bert=0, weight_decay=0.5, l2=0.1)
    before = weights.read(pretrained(tmp_path, TINY_BERT).variables)
    after = weights.read(load_scorer(run.out_dir).variables)
    in_bert = [name for name in after if name.startswith(ENCODER)]
    assert len(in_bert) == 37
    assert all(np.array_equal(before[name], after[name]) for name in in_bert)
    assert after["heads/0/last/kernel"].any()


def from_scratch(folder, rows=LISTS, vocabulary=VOCABULARY, config=None, **flags):
    (folder / "config.json").write_text(json.dumps(CONFIG | (config or {})))
    (folder / "vocab.txt").write_text("\n".join(vocabulary))
    files = {"bert_config_file": folder / "config.json", "vocab_file": folder / "vocab.txt"}
    return Built(folder, rows, ftr_ext="bert", **files, **flags)


@pytest.mark.parametrize("is_cased", [True, False])
def test_from_scratch_the_vocabulary_tells_the_casing(is_cased, tmp_path):
    vocabulary = [token for token in VOCABULARY if is_cased or token[-1] not in string.ascii_uppercase]
    built = from_scratch(tmp_path, vocabulary=vocabulary)
    ids = built.tokens(all_pairs(["Ab [MASK]"]))["query"].values.numpy()
    assert [vocabulary[i] for i in ids] == ["[CLS]", "A" if is_cased else "a", "##b", "[MASK]", "[SEP]"]
    assert built.spec.args.max_len == CONFIG["max_position_embeddings"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            {"config": {"model_type": "t5"}},
            "is t5. .*BERT, DistilBERT, RoBERTa, MPNet, ModernBERT, XLM-RoBERTa",
        ),
        ({"config": {"auto_map": {"AutoModel": "own.Model"}}}, "code of its own, which is never run"),
        ({"config": {"is_decoder": True}}, "as a decoder"),
        ({"config": {"model_type": "modernbert", "rope_scaling": {"factor": 2}}}, "scaled rotary"),
        ({"config": {"model_type": "roberta"}, "max_len": 31}, "at most 30"),
        ({"num_bert_layers": 2}, "--num_bert_layers is 2, and this model has 1"),
        ({"config": {"position_embedding_type": "alibi"}}, "alibi positions"),
        ({"config": {"hidden_size": None}}, "needs hidden_size"),
        ({"config": {"num_attention_heads": 3}}, "must divide"),
        ({"config": {"hidden_act": "mish"}}, "activation mish"),
        ({"config": {"vocab_size": 9}}, "vocab_size in the config is 9"),
        ({"vocabulary": ["[UNK]", "[CLS]"]}, r"lacks \[SEP\]"),
        ({"max_len": 33}, "at most 32"),
        ({"bert_mode": "cross", "max_len": 3}, "no room"),
        ({"bert_mode": "cross", "emb_sim_func": ["maxsim"]}, "Use --bert_mode bi"),
        ({"bert_mode": "cross", "rows": [{"doc_text": ["a", "b"], "label": [1, 0]}]}, "needs query or user"),
    ],
)
def test_a_bert_that_cannot_be_built_is_explained(change, message, tmp_path):
    with pytest.raises(DetextError, match=message):
        from_scratch(tmp_path, **change)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("https://tfhub.dev/tensorflow/bert_en_uncased_L-12_H-768_A-12/4", "TF Hub models are not loaded"),
        ("https://www.kaggle.com/models/tensorflow/bert/TensorFlow2/x/4", "TF Hub models are not loaded"),
        ("https://example.invalid/bert.tar.gz", "not a model's name"),
        ("./no/such/folder", "no such folder"),
    ],
)
def test_an_address_is_refused_without_a_request(name, message, monkeypatch):
    for function in ("getaddrinfo", "socket"):
        monkeypatch.setattr(socket, function, lambda *args, **kwargs: pytest.fail("A request was made."))
    with pytest.raises(DetextError, match=message):
        HubModel(name, "bert_hub_url")


def in_tensors(change):
    def damage(folder):
        tensors = safetensors.numpy.load_file(folder / "model.safetensors")
        change(tensors)
        safetensors.numpy.save_file(tensors, folder / "model.safetensors")

    return damage


def written(file, content):
    return lambda folder: (folder / file).write_text(content)


KEY = "encoder.layer.1.attention.self.key.weight"


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (in_tensors(lambda tensors: tensors.pop(KEY)), f"{KEY} is missing"),
        (in_tensors(lambda tensors: tensors.update({KEY: tensors[KEY][:3]})), rf"{KEY} has shape \(3, 16\)"),
        (lambda folder: (folder / "model.safetensors").unlink(), "no model.safetensors"),
        (lambda folder: (folder / "config.json").unlink(), "config.json cannot be found"),
        (lambda folder: (folder / "tokenizer.json").unlink(), "tokenizer.json is missing"),
        (lambda folder: (folder / "1_Pooling/config.json").unlink(), "1_Pooling/config.json is missing"),
        (lambda folder: (folder / "modules.json").unlink(), "modules.json is missing"),
        (written("modules.json", '["Pooling"]'), "needs a type and a path"),
        (written("model.safetensors", "cut"), "damaged"),
        (written("config.json", "{"), "is not JSON"),
        (written("config.json", "[1]"), "config.json must hold a JSON object"),
        (written("tokenizer.json", '{"model": {"type": "Unigram"}}'), "tokenizer.json cannot be read"),
        (written("added_tokens.json", '{"covid": 111}'), "only its added_tokens.json has .*'covid'"),
        (written("1_Pooling/config.json", '{"pooling_mode": "median"}'), "'median', is not"),
        (written("modules.json", '[{"type": "own.Sparse", "path": "2"}]'), "Sparse module"),
        (written("saved_model.pb", ""), "TF Hub models are not loaded"),
    ],
)
def test_a_damaged_or_foreign_folder_is_explained(damage, message, oracle, tmp_path):
    folder = Path(shutil.copytree(oracle["mean"][0], tmp_path / "model"))
    damage(folder)
    with pytest.raises(DetextError, match=message):
        pretrained(tmp_path, str(folder))
