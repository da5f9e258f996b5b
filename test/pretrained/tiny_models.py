"""The checkpoints that torch_oracle.py makes, the texts that it reads, and the way to run it."""

import json
import os
import shutil
import string
import subprocess
from pathlib import Path

from test.model.building import Built, all_pairs
from test.support import missing

TINY_BERT, TINY_RANKER = "google/bert_uncased_L-2_H-128_A-2", "cross-encoder/ms-marco-TinyBERT-L2-v2"
TEXTS = [
    "How are glacier caves formed?",
    "A glacier cave is formed within the ICE of a glacier.",
    "ice",
    "",
    "Café ΟΔΟΣ 東京 😀 [SEP] unaffordable",
    " <pad> a<mask>  <UNK></s> COVID [E1]x\n",
    "ｶﾞ العَرَبِيَّة हिन्दी ภาษาไทย 한국어 e\u0301 ",
    "the ice melts and " * 60,
]
LISTS = all_pairs(TEXTS)
MAX_LEN = 140  # Past the longest distance that MPNet tells apart.
LETTERS = string.ascii_letters
VOCABULARY = [
    "[PAD]",
    "[UNK]",
    "[CLS]",
    "[SEP]",
    "[MASK]",
    *LETTERS,
    *(f"##{c}" for c in LETTERS),
    "ice",
    "?",
]
FAMILIES = ("roberta", "xlm", "mpnet", "modern")
# The models that differ in a setting of sentence-transformers → our scores / its similarities.
SETTINGS = {
    **dict.fromkeys(["dot", "euclidean", "manhattan", "unit_manhattan", "truncated_dot"], 1),
    **dict.fromkeys(["unit_dot", "truncated", "short", "short_queries", "short_documents", "ends"], 20),
    **dict.fromkeys(["default_prompt", "bare"], 20),
    **dict.fromkeys(["ends_ranker", "spaced_ranker", "untyped_ranker", "generic_ranker"], 1),
    "unit_euclidean": None,  # It has only the cosine's order.
}
# Model → how torch_oracle.py reads it. It makes those without a slash.
MODELS = {
    **dict.fromkeys([TINY_BERT, "distilled", "sharded", "added_tokens"], "pooled"),
    **dict.fromkeys([*FAMILIES, "modern_biased", "float16", "bfloat16"], "states"),
    **dict.fromkeys(
        ["mean", "cls", "max", "all_poolings", "dense", "prompts", "unpooled_prompts"], "sentences"
    ),
    **dict.fromkeys([TINY_RANKER, "distilled_ranker", "two_labels", "distilled_positive_first"], "pairs"),
    **{f"{family}_ranker": "pairs" for family in FAMILIES},
    **dict.fromkeys(["modular_ranker", "prompted_ranker"], "cross_encoder"),
    **dict.fromkeys(SETTINGS, "as_it_is"),
}


def read_by(*readers):
    return [name for name, reader in MODELS.items() if reader in readers]


def ask_torch(folder, models, makes_models=False):
    """Model → PyTorch's outputs, for models that are in `folder` or on the Hub."""
    python = os.environ.get("DETEXT_TORCH_PYTHON")
    if not python:
        missing("Set DETEXT_TORCH_PYTHON to the python that benchmarks/peers/install_torch.sh prints.")
    job = {"texts": TEXTS, "max_len": MAX_LEN, "vocabulary": VOCABULARY * makes_models, "models": models}
    (folder / "job.json").write_text(json.dumps(job))
    script = Path(__file__).with_name("torch_oracle.py")
    done = subprocess.run([python, script, folder], capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
    return json.loads((folder / "answers.json").read_text())


def pretrained(folder, name, rows=LISTS, **flags):
    return Built(folder, rows, **{"ftr_ext": "bert", "bert_hub_url": name, "max_len": MAX_LEN, **flags})


def with_config(place, folder, file="config.json", **changes):
    """A copy of a checkpoint, with these keys of one of its JSON files changed."""
    copy = Path(shutil.copytree(place, folder / "changed"))
    (copy / file).write_text(json.dumps(json.loads((copy / file).read_text()) | changes))
    return str(copy)
