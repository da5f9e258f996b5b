"""The SavedModel of a tokenizer that TensorFlow cannot run, used as docs/serving.md says."""

import json
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from tokenizers import Tokenizer

from detext import load_model
from test.pretrained.tiny_models import LISTS, TEXTS
from test.support import train, write_jsonl

pytestmark = [pytest.mark.xdist_group("bert"), pytest.mark.slow]

ROWS = [row | {"doc_title": TEXTS[::-1]} for row in LISTS[:3]]


def request(run, rows):
    """Each text column as token ids, and as it is."""
    extras = Path(run.export_dir, "assets.extra")
    tokenizer = Tokenizer.from_file(str(extras / "tokenizer.json"))
    inputs = {}
    for name, prefix in json.loads((extras / "prefixes.json").read_text()).items():
        texts = np.array([row[name] for row in rows])
        ids = tf.ragged.constant([tokenizer.encode(prefix + text).ids for text in texts.ravel()]).to_tensor(
            -1
        )
        inputs |= {f"{name}_token_ids": tf.reshape(ids, [*texts.shape, -1]), name: tf.constant(texts)}
    return inputs


def call(saved, signature, inputs):
    function = saved.signatures[signature]
    return function(**{name: inputs[name] for name in function.structured_input_signature[1]})


def trained(place, folder, **flags):
    data = write_jsonl(folder / "data.jsonl", ROWS)
    flags = {"ftr_ext": "bert", "bert_hub_url": place, "num_train_steps": 2, "learning_rate": 0.1} | flags
    run = train(folder / "run", train_file=data, dev_file=data, **flags)
    scores = np.reshape([row["score"] for row in load_model(run.out_dir).predict(ROWS)], (len(ROWS), -1))
    return run, tf.saved_model.load(run.export_dir), scores


def test_a_cross_encoder_takes_ids_and_for_its_signals_the_texts(oracle, tmp_path, logged):
    run, saved, scores = trained(oracle["roberta_ranker"][0], tmp_path, emb_sim_func=["lexical"])
    assert any("takes token ids" in line for line in logged) and set(saved.signatures) == {"serving_default"}
    inputs = request(run, ROWS)
    np.testing.assert_allclose(
        call(saved, "serving_default", inputs)["detext_ranking_scores"], scores, atol=1e-4
    )
    for change in (lambda ids: ids + 10_000, lambda ids: ids[:, 1:]):
        with pytest.raises(tf.errors.InvalidArgumentError, match="doc_t"):
            call(
                saved,
                "serving_default",
                inputs | {"doc_title_token_ids": change(inputs["doc_title_token_ids"])},
            )
    run_again = train(tmp_path / "run", num_train_steps=0)  # The run knows the new files as its own.
    assert not Path(run_again.export_dir, "assets.extra/tokenizer.json").exists()


def test_a_bi_encoder_takes_only_ids_in_one_call_or_in_two(oracle, tmp_path):
    run, saved, scores = trained(oracle["prompts"][0], tmp_path)
    inputs = {name: ids for name, ids in request(run, ROWS).items() if name.endswith("_token_ids")}
    vectors = call(saved, "encode_query", inputs) | call(saved, "encode_documents", inputs)
    for outputs in (call(saved, "serving_default", inputs), call(saved, "score_encoded", vectors)):
        np.testing.assert_allclose(outputs["detext_ranking_scores"], scores, atol=1e-4)


def test_a_classifier_learns_and_takes_ids(oracle, tmp_path):
    rows = [{"text": text, "label": label} for text, label in zip(TEXTS, "abababab", strict=True)]
    data = write_jsonl(tmp_path / "data.jsonl", rows)
    flags = {"bert_hub_url": oracle["xlm"][0], "lr_bert": 0.01, "learning_rate": 0.03, "num_train_steps": 40}
    run = train(tmp_path / "run", train_file=data, dev_file=data, ftr_ext="bert", **flags)
    outputs = call(tf.saved_model.load(run.export_dir), "serving_default", request(run, rows))
    assert outputs["detext_cls_predicted_label"].numpy().tolist() == [0, 1] * 4
