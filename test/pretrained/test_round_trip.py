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
from detext.export.saved_model import Order, Stored
from detext.model import weights
from test.pretrained.tiny_models import FAMILIES, LISTS, TINY_RANKER, ask_torch, pretrained
from test.support import ROOT, SAMPLES, read_jsonl, train, write_jsonl

pytestmark = pytest.mark.xdist_group("bert")

CROSS = {"bert_mode": "cross"}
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
}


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
        stored = Stored("run", built.spec, weights.read(built.variables), 0)
        for file, content in huggingface_files(Order(stored, {})).items():
            (folder / name / file).parent.mkdir(parents=True, exist_ok=True)
            (folder / name / file).write_bytes(content)
        ours[name] = built.scores(LISTS)[:, 0]
    theirs = ask_torch(folder, dict.fromkeys(CASES, "exported"))
    return {name: (folder / name, ours[name], theirs[name]) for name in CASES}


def as_our_scores(outputs, folder):
    """Applies the rule on the model's card."""
    rule = re.search(r"score is (\S+) × the cosine( \S+)?\.(?: |$)", (folder / "README.md").read_text(), re.M)
    return np.array(outputs) * float(rule[1]) + float(rule[2] or 0) if rule else np.array(outputs)


@pytest.mark.parametrize("name", CASES)
def test_sentence_transformers_gives_our_scores(name, exports):
    folder, ours, theirs = exports[name]
    assert np.ptp(ours) > 0.05
    np.testing.assert_allclose(as_our_scores(theirs, folder), ours, atol=1e-4)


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
        huggingface_files(Order(Stored("run", built.spec, {}, 0), {}))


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
