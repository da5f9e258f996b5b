"""`detext export --format huggingface`, judged by sentence-transformers."""

import json
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest

from detext import DetextArg, DetextError, load_model, run_detext
from detext.cli.main import main
from detext.export.huggingface.folder import huggingface_files
from detext.export.stored import ExportRequest, Stored
from detext.model import weights
from detext.spec import model_json
from test.pretrained.tiny_models import FAMILIES, LISTS, TINY_RANKER, ask_torch, pretrained, with_config
from test.support import ROOT, SAMPLES, read_jsonl, train, write_jsonl

pytestmark = pytest.mark.xdist_group("bert")

CROSS = {"bert_mode": "cross"}
OWN_SETTINGS = ("dot", "manhattan", "truncated", "short_queries", "ends", "ends_ranker", "untyped_ranker")
# Export → the checkpoint and the flags that it is made from.
CASES = {
    **{name: (name, {}) for name in ("mpnet", "sharded", "added_tokens", "all_poolings", "dense")},
    **{f"{family}_ranker": (f"{family}_ranker", {}) for family in (*FAMILIES, "distilled", "modular")},
    "two_labels": ("two_labels", {"query_prefix": "ask: "}),
    "unpooled_prompts": ("unpooled_prompts", {}),
    "cut": ("modern", {"num_bert_layers": 2, "max_len": 20, "query_prefix": "q: ", "doc_prefix": "d: "}),
    "new_head": ("roberta", CROSS | {"max_len": 21}),
    "new_modern_head": ("modern_biased", CROSS),
    "head_on_mean": ("mean", CROSS),
    **{name: (name, {"max_len": None}) for name in OWN_SETTINGS},
}


IDENTITY = "torch.nn.modules.linear.Identity"  # vLLM takes no shorter name.
# The keys of config.json that have no default in Text Embeddings Inference.
SHARED = """
    vocab_size hidden_size num_hidden_layers num_attention_heads intermediate_size max_position_embeddings
    initializer_range pad_token_id
"""
BERT_KEYS = f"{SHARED} hidden_act hidden_dropout_prob attention_probs_dropout_prob layer_norm_eps"
DEMANDED = {
    **dict.fromkeys(["bert", "roberta", "xlm-roberta"], f"{BERT_KEYS} type_vocab_size"),
    "mpnet": f"{BERT_KEYS} relative_attention_num_buckets",
    "distilbert": """
        vocab_size dim n_layers n_heads hidden_dim activation max_position_embeddings pad_token_id
    """,
    "modernbert": f"""
        {SHARED} hidden_activation initializer_cutoff_factor norm_eps norm_bias eos_token_id bos_token_id
        cls_token_id sep_token_id global_rope_theta local_rope_theta attention_bias attention_dropout
        global_attn_every_n_layers local_attention classifier_activation
    """,
}


def write_export(folder, built):
    stored = Stored("run", built.spec, weights.read(built.variables), 0)
    for file, content in huggingface_files(ExportRequest(stored, {})).items():
        (folder / file).parent.mkdir(parents=True, exist_ok=True)
        (folder / file).write_bytes(content)


@pytest.fixture(scope="module")
def exports(oracle, tmp_path_factory):
    """Export → its folder, our scores after every weight was moved, and sentence-transformers' outputs."""
    folder, rng, ours = tmp_path_factory.mktemp("exports"), np.random.default_rng(0), {}
    for name, (source, flags) in CASES.items():
        built = pretrained(folder, oracle[source][0], **flags)
        moved = {
            key: one + rng.normal(0, 0.05, one.shape) for key, one in weights.read(built.variables).items()
        }
        weights.assign(built.variables, moved)
        write_export(folder / name, built)
        ours[name] = built.scores(LISTS)[:, 0]
    theirs = ask_torch(folder, dict.fromkeys(CASES, "exported"))
    return {name: (folder / name, ours[name], theirs[name]) for name in CASES}


def as_our_scores(outputs, folder):
    """Applies the rule on the model's card."""
    rule = re.search(
        r"score is (\S+) × the [A-Za-z ]+( \S+)?\.(?: |$)", (folder / "README.md").read_text(), re.M
    )
    return np.array(outputs) * float(rule[1]) + float(rule[2] or 0) if rule else np.array(outputs)


@pytest.mark.parametrize("name", CASES)
def test_sentence_transformers_gives_our_scores(name, exports):
    folder, ours, theirs = exports[name]
    assert np.ptp(ours) > 0.05
    np.testing.assert_allclose(as_our_scores(theirs, folder), ours, atol=1e-4, rtol=1e-5)


@pytest.mark.parametrize("name", ["cut", "two_labels", "modular_ranker", "unpooled_prompts", "mpnet_ranker"])
def test_we_read_our_own_export_back(name, exports, tmp_path):
    folder, _, theirs = exports[name]
    built = pretrained(tmp_path, str(folder), max_len=CASES[name][1].get("max_len", 140))
    scale = 20 if built.spec.args.bert_mode == "bi" else 1
    np.testing.assert_allclose(built.scores(LISTS)[:, 0] / scale, theirs, atol=1e-4)


def test_a_cross_encoder_is_its_familys_own_class_wherever_that_can_hold_it(exports):
    def architecture(name):
        return json.loads((exports[name][0] / "config.json").read_text())["architectures"]

    assert architecture("new_head") == ["RobertaForSequenceClassification"]
    assert architecture("new_modern_head") == ["ModernBertForSequenceClassification"]
    assert architecture("head_on_mean") == ["BertModel"]


def config_of(folder, file="config.json"):
    return json.loads(Path(folder, file).read_text())


@pytest.mark.parametrize("name", CASES)
def test_the_config_has_every_key_of_its_source(name, exports, oracle):
    source, config = config_of(oracle[CASES[name][0]][0]), config_of(exports[name][0])
    assert config.keys() >= source.keys() and config["initializer_range"] == 0.3


def test_the_sources_keys_outlast_it_and_say_nothing_that_no_longer_holds(oracle, tmp_path):
    stale = {
        "_name_or_path": "/home/me/secret",
        "torch_dtype": "float16",
        "num_labels": 2,
        "problem_type": "single_label_classification",
        "sbert_ce_default_activation_function": "torch.nn.modules.activation.Sigmoid",
    }
    source = with_config(oracle["two_labels"][0], tmp_path, own_key=[1], **stale)
    built = pretrained(tmp_path, source)
    shutil.rmtree(source)
    spec = model_json.decode(model_json.encode(built.spec), "model.json")
    files = huggingface_files(ExportRequest(Stored("run", spec, weights.read(built.variables), 0), {}))
    config = json.loads(files["config.json"])
    assert [config[key] for key in ("own_key", *stale)] == [[1], "", "float32", 1, None, IDENTITY]


def assert_servers_can_read(folder):
    config, encoder = config_of(folder), config_of(folder, "sentence_bert_config.json")
    assert [key for key in DEMANDED[config["model_type"]].split() if config.get(key) is None] == []
    assert encoder["max_seq_length"] == config_of(folder, "tokenizer_config.json")["model_max_length"]
    assert encoder["do_lower_case"] is False
    if config["architectures"][0].endswith("Classification"):
        assert (config["id2label"], config["label2id"]) == ({"0": "LABEL_0"}, {"LABEL_0": 0})
        assert config["sentence_transformers"] == {"activation_fn": IDENTITY}
    for dense in folder.glob("*_Dense"):
        assert config_of(dense)["activation_function"].startswith("torch.nn.modules.")


@pytest.mark.parametrize("name", CASES)
def test_an_export_has_what_vllm_and_text_embeddings_inference_demand(name, exports):
    assert_servers_can_read(exports[name][0])


@pytest.mark.parametrize("name", [*FAMILIES, "sharded", "distilled_ranker"])
def test_so_has_that_of_a_run_which_stored_no_source_config(name, oracle, tmp_path):
    built = pretrained(tmp_path, oracle[name][0])
    built.spec.transformer.source_config = {}
    write_export(tmp_path / "model", built)
    assert_servers_can_read(tmp_path / "model")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"num_hidden": [4]}, "hidden layers on top: give --num_hidden 0"),
        ({"emb_sim_func": ["inner", "maxsim"], "num_hidden": [0]}, "the interactions maxsim: leave out"),
        ({"emb_sim_func": ["lexical"], "trees": True} | CROSS, "(?s)boosted trees: give --notrees.*lexical"),
        ({"add_doc_projection": True}, "a projection"),
        ({"doc_prefix": "d: "} | CROSS, "document prefix: give --doc_prefix ''"),
        ({"rows": [row | {"task_id": n % 2} for n, row in enumerate(LISTS)]}, "a head for each task"),
        ({"rows": [{"text": "a", "label": "x"}, {"text": "b", "label": "y"}]}, "is a classifier"),
        ({"ftr_ext": "cnn", "bert_hub_url": ""}, "no transformer: give --ftr_ext bert"),
    ],
)
def test_a_part_that_the_format_cannot_hold_is_named(flags, message, oracle, tmp_path):
    built = pretrained(tmp_path, oracle["mean"][0], **flags)
    with pytest.raises(DetextError, match=message):
        huggingface_files(ExportRequest(Stored("run", built.spec, {}, 0), {}))


def export(run, folder):
    main(["export", "--model_dir", str(run), "--format", "huggingface", "--output_dir", str(folder)])


def test_a_folder_that_holds_anything_is_left_alone(tmp_path, capsys):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(SystemExit, match="2"):
        export(ROOT / "test/fixtures/format-1/bert", tmp_path)
    assert "is not empty" in capsys.readouterr().err and [*tmp_path.iterdir()] == [tmp_path / "notes.txt"]


@pytest.mark.slow
def test_the_flags_in_a_refusal_train_a_model_that_fits(tmp_path, capsys):
    data = write_jsonl(tmp_path / "data.jsonl", read_jsonl(SAMPLES / "test.jsonl")[:8])
    words = f"--train_file {data} --dev_file {data} --ftr_ext bert --bert_hub_url {TINY_RANKER} --noreport"
    words = [*words.split(), "--num_train_steps=1", f"--out_dir={tmp_path / 'run'}"]
    run_detext(DetextArg.__from_argv__(words))
    with pytest.raises(SystemExit, match="2"):
        export(tmp_path / "run", tmp_path / "model")
    refusal = capsys.readouterr().err
    assert "docId_brand" in refusal and not (tmp_path / "model").exists()
    advice = shlex.split(" ".join(re.findall(r"give (--[^,\n]+)", refusal)))
    run_detext(DetextArg.__from_argv__([*words, *advice]))
    export(tmp_path / "run", tmp_path / "model")
    assert (tmp_path / "model/model.safetensors").exists()


@pytest.mark.slow
def test_fine_tuned_models_rank_alike_in_sentence_transformers(oracle, tmp_path):
    data, runs = write_jsonl(tmp_path / "data.jsonl", LISTS), {}
    for name, loss in (("modern_ranker", "softmax"), ("prompts", "pointwise")):
        flags = {"bert_hub_url": oracle[name][0], "ltr_loss_fn": loss, "lr_bert": 0.01, "num_train_steps": 4}
        flags["num_hidden"] = None  # The default, and not that of the tests.
        runs[name] = train(tmp_path / f"{name}.run", train_file=data, dev_file=data, ftr_ext="bert", **flags)
        export(runs[name].out_dir, tmp_path / name)
    for name, outputs in ask_torch(tmp_path, dict.fromkeys(runs, "exported")).items():
        ours = [row["score"] for row in load_model(runs[name].out_dir).predict(data)]
        np.testing.assert_allclose(as_our_scores(outputs, tmp_path / name), ours, atol=1e-4)
        card = (tmp_path / name / "README.md").read_text()
        assert f"| map | {runs[name].dev['map']:.4f} |" in card and str(tmp_path.parent) not in card
    # An export that was copied out of its run has lost its metrics.
    export(shutil.copytree(runs["prompts"].export_dir, tmp_path / "copy"), tmp_path / "bare")
    assert "| map |" not in Path(tmp_path, "bare/README.md").read_text()
