"""Under default flags, an untrained model ranks as sentence-transformers ranks it, or is refused."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

from detext import DetextError, load_model
from detext.model.layers import Dropout
from detext.pretrained.hub import HubModel
from detext.pretrained.prompts import prompts_of
from test.export.onnx.exporting import Pair, lists_from
from test.pretrained.tiny_models import LISTS, SETTINGS, TEXTS, ask_torch, pretrained, with_config
from test.support import train, write_jsonl

pytestmark = pytest.mark.xdist_group("bert")

GENERAL, ENCODER = "config_sentence_transformers.json", "sentence_bert_config.json"
TOKENIZER = "tokenizer_config.json"
E5, NONE = ("query: ", "passage: "), ("", "")


@pytest.mark.parametrize("name", SETTINGS)
def test_the_scores_are_those_of_sentence_transformers_in_tensorflow_and_in_onnx(name, oracle, tmp_path):
    place, theirs = oracle[name]
    built, scale = pretrained(tmp_path, place, max_len=None), SETTINGS[name]
    # Between vectors of length 1, the cosine is 1 − distance² / 2.
    expected = np.multiply(theirs, scale) if scale else 20 - 10 * np.square(theirs)
    for scores in (built.scores(LISTS), Pair(built).exported.score(lists_from(LISTS, built.spec))):
        np.testing.assert_allclose(scores[:, 0], expected, atol=2e-4, rtol=1e-5)


@pytest.mark.parametrize(("max_len", "kept"), [(None, [11, 40]), (60, [11, 60]), (20, [11, 20]), (9, [9, 9])])
def test_max_len_replaces_the_longer_length_and_bounds_the_shorter(max_len, kept, oracle, tmp_path):
    tokens = pretrained(tmp_path, oracle["short_queries"][0], max_len=max_len).tokens(LISTS)
    assert [max(tokens[name].lengths) for name in ("query", "doc_text")] == kept


@pytest.mark.parametrize(("steps", "max_len"), [(0, 8192), (None, 512)])
def test_only_training_shortens_a_long_context(steps, max_len, oracle, tmp_path):
    place = with_config(oracle["modern_ranker"][0], tmp_path, max_position_embeddings=8192)
    place = with_config(place, tmp_path / "again", TOKENIZER, model_max_length=8192)
    assert pretrained(tmp_path, place, max_len=None, num_train_steps=steps).spec.args.max_len == max_len


@pytest.mark.parametrize("name", ["ends", "ends_ranker"])
def test_the_end_of_a_text_is_kept_however_long_it_is(name, oracle, tmp_path):
    built = pretrained(tmp_path, oracle[name][0], max_len=None)
    rows = [{"query": "ice", "doc_text": ["é " * count + TEXTS[1] for count in (50, 400_000)]}]
    for scores in (built.scores(rows), Pair(built).exported.score(lists_from(rows, built.spec))):
        np.testing.assert_allclose(*scores, atol=1e-5)


def test_a_distance_between_several_fields_trains_where_it_is_zero(oracle, tmp_path):
    rows = [row | {"doc_title": TEXTS[::-1]} for row in LISTS[:2]]
    built = pretrained(tmp_path, oracle["euclidean"][0], rows, query_prefix="", doc_prefix="")
    pair = Pair(built, noise=0.02)
    pair.assert_equal_on(lists_from(rows, built.spec))
    with tf.GradientTape() as tape:
        scores = built.model(built.features(rows), dropout=Dropout())
    gradients = tape.gradient(scores, [one for [one] in built.variables.values()])
    assert all(np.isfinite(tf.convert_to_tensor(one)).all() for one in gradients if one is not None)


@pytest.mark.slow
def test_a_run_and_its_saved_model_keep_the_settings(oracle, tmp_path):
    source = with_config(oracle["truncated_dot"][0], tmp_path, ENCODER, query_length=8, document_length=20)
    Path(source, TOKENIZER).write_text(json.dumps({"do_lower_case": False, "truncation_side": "left"}))
    [expected] = ask_torch(tmp_path, {"changed": "as_it_is"}).values()
    data = write_jsonl(tmp_path / "data.jsonl", LISTS)
    flags = {"ftr_ext": "bert", "bert_hub_url": source, "num_train_steps": 0}
    run = train(tmp_path / "run", train_file=data, dev_file=data, **flags)
    shutil.rmtree(source)
    saved = tf.saved_model.load(run.export_dir)
    texts = {"query": tf.constant(TEXTS), "doc_text": tf.constant([TEXTS] * len(TEXTS))}
    served = saved.signatures["serving_default"](**texts)["detext_ranking_scores"]
    for scores in (np.ravel(served), [row["score"] for row in load_model(run.out_dir).predict(data)]):
        np.testing.assert_allclose(scores, expected, atol=1e-4)


@pytest.mark.parametrize(
    ("file", "changes"),
    [
        (GENERAL, {"similarity_fn_name": "maxsim"}),
        (GENERAL, {"model_type": "SparseEncoder"}),
        (GENERAL, {"truncate_dim": 0}),
        (GENERAL, {"prompts": ["query: "]}),
        (GENERAL, {"activation_fn": "torch.nn.modules.activation.GELU"}),
        (ENCODER, {"query_length": "32"}),
        (ENCODER, {"query_expansion": {"strategy": "fixed", "length": 32}}),
        (ENCODER, {"processing_kwargs": {"text": {"add_special_tokens": False}}}),
        (ENCODER, {"config_args": {"num_hidden_layers": 1}}),
        (ENCODER, {"transformer_task": "fill-mask"}),
        (
            ENCODER,
            {"modality_config": {"text": {"method": "forward", "method_output_name": "pooler_output"}}},
        ),
        (ENCODER, {"tokenizer_name_or_path": "another"}),
        (TOKENIZER, {"padding_side": "left"}),
        (TOKENIZER, {"split_special_tokens": True}),
        ("config.json", {"is_causal": True}),
    ],
)
def test_a_setting_that_we_cannot_follow_is_named(file, changes, oracle, tmp_path):
    with pytest.raises(DetextError, match=next(iter(changes))):
        pretrained(tmp_path, with_config(oracle["mean"][0], tmp_path, file, **changes))


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        (
            "modules.json",
            "sentence_transformers.sentence_transformer",
            "own",
            r"own\.modules.*Pooling module",
        ),
        ("modules.json", '"path": ""', '"path": "0_Transformer"', "is in 0_Transformer"),
        ("2_Normalize/config.json", "sentence_embedding", "token_embeddings", "Normalize module"),
    ],
)
def test_a_module_that_only_looks_like_a_known_one_is_refused(file, old, new, message, oracle, tmp_path):
    path = Path(shutil.copytree(oracle["mean"][0], tmp_path / "model"), file)
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(DetextError, match=message):
        pretrained(tmp_path, str(tmp_path / "model"))


@pytest.mark.parametrize(
    ("folder", "files", "prefixes"),
    [
        *((name, {}, E5) for name in ("e5", "e5-small-v2/", "multilingual-e5-large", "my_E5_base")),
        ("models--intfloat--e5-base/snapshots/0abc", {}, E5),
        ("copy", {"config.json": {"_name_or_path": "intfloat/e5-base-v2"}}, E5),
        ("copy", {"README.md": ["query: how", "passage: so"]}, E5),
        ("e5-base", {GENERAL: {"prompts": {"query": "", "document": ""}, "__version__": {}}}, E5),
        ("e5-base", {GENERAL: {"prompts": {"query": "", "document": ""}}}, NONE),
        ("e5-base", {GENERAL: {"prompts": {"query": "q ", "passage": "p "}}}, ("q ", "p ")),
        *(
            (name, {}, NONE)
            for name in ("run-e5", "lr2e5", "e5-base/minilm", "multilingual-e5-large-instruct")
        ),
    ],
)
def test_e5_gets_its_prefixes_unless_it_declares_others(folder, files, prefixes, tmp_path):
    (tmp_path / folder).mkdir(parents=True)
    modules = [{"type": "sentence_transformers.models.Transformer", "path": ""}]
    for name, content in ({"config.json": {"model_type": "bert"}, "modules.json": modules} | files).items():
        (tmp_path / folder / name).write_text(json.dumps(content))
    assert prompts_of(HubModel(f"{tmp_path}/{folder}", "bert_hub_url"), is_cross=False) == prefixes


def test_e5_on_the_hub_gets_its_prefixes():
    assert prompts_of(HubModel("intfloat/e5-small-v2", "bert_hub_url"), is_cross=False) == E5
