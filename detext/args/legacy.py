"""Flags of LinkedIn's DeText 3.x and 2.x that are not ours: each maps to one of ours, or says why not.

docs/migrating.md has the same table for users.
"""

from typing import Any

from detext.args.flag import Flag
from detext.args.groups import MULTICLASS
from detext.console import log
from detext.errors import DetextError

RENAMED = {
    "ltr": "ltr_loss_fn",
    "num_wide": "nums_dense_ftrs",
    "num_wide_sp": "nums_sparse_ftrs",
    "sp_emb_size": "sparse_embedding_size",
    "elem_rescale": "rescale_dense_ftrs",
    "use_doc_projection": "add_doc_projection",
    "use_usr_projection": "add_user_projection",
}

RENAMED_VALUES = {
    "optimizer": {"bert_adam": "adamw", "bert_lamb": "lamb"},
    "task_type": {"multiclass_classification": "classification"},
}

_TFR_LOSSES = {"softmax_loss": "softmax", "pairwise_logistic_loss": "pairwise"}
_DEEP_PREFIXES = ("doc_", "usr_", "user_", "docId_", "usrId_")
_LOSS_FLAGS = ("use_tfr_loss", "tfr_loss_fn", "lambda_metric")

_DERIVED = """feature_type2name feature_name2num has_query use_dense_ftrs use_sparse_ftrs total_num_dense_ftrs
    total_num_sparse_ftrs num_doc_fields num_user_fields num_doc_id_fields num_user_id_fields num_id_fields
    num_text_fields ftr_mean ftr_std max_filter_window_size hvd_info"""

_BATCHED = "the export always takes batches; send one value as a vector of length one"

# Any value is accepted with a warning, because no value could change the result.
NEEDLESS = {
    "min_len": "texts are packed, and a text of any length works",
    "PAD": "nothing is padded",
    "PAD_FOR_ID_FTR": "nothing is padded",
    "MASK": "nothing is masked",
    "init_weight": "DeText did not use it either",
    "score_rescale": "DeText did not use it either",
    "explicit_allreduce": "gradients are always summed over replicas, then clipped",
    "tokenization": (
        "--vocab_file decides. With it, training and the export split on whitespace only; "
        "without it, both split punctuation off"
    ),
    "add_first_dim_for_query_placeholder": _BATCHED,
    "add_first_dim_for_usr_placeholder": _BATCHED,
    **dict.fromkeys(_DERIVED.split(), "it is derived from the other flags"),
}

_HUB = "TF Hub layers hold code, and are not loaded. Use"

# For each flag: the one value that is accepted, as it asks for what we do anyway, and why others are refused.
REFUSED: dict[str, tuple[str, str]] = {
    "vocab_hub_url": ("", f"{_HUB} --vocab_file"),
    "vocab_hub_url_for_id_ftr": ("", f"{_HUB} --vocab_file_for_id_ftr"),
    "embedding_hub_url": ("", f"{_HUB} --we_file, which also takes a Hugging Face model"),
    "embedding_hub_url_for_id_ftr": ("", f"{_HUB} --we_file_for_id_ftr"),
    "tfr_lambda_weights": ("", "It never worked in DeText. Use --ltr_loss_fn lambdarank"),
    "bert_checkpoint": ("", "TensorFlow 1 checkpoints are not read. Use --bert_hub_url with safetensors"),
    "explicit_empty": ("false", "An empty text gets a learned vector of its own. Remove the flag"),
    "normalized_lm": ("false", "There is no language-model encoder. Use --ftr_ext lstm"),
    "unit_type": ("lstm", "LSTM is the only cell. Remove the flag"),
    "num_residual_layers": ("0", "The LSTM has no skip connections. Use --num_layers alone"),
    "metadata_path": ("", "Avro is not read. Use TFRecord or JSON Lines"),
}

_REFUSED_VALUES = {("ftr_ext", "lstm_lm"): REFUSED["normalized_lm"][1]}


def translate(given: dict[str, Any]) -> dict[str, Any]:
    """Returns `given` with the legacy flags mapped to ours. It warns of needless ones, and refuses some."""
    ours: dict[str, Any] = {}
    for name, value in given.items():
        if name in NEEDLESS:
            log.warning(f"--{name}: no effect, because {NEEDLESS[name]}.")
        elif name in REFUSED:
            harmless, reason = REFUSED[name]
            if str(value).lower() not in (harmless, "none"):
                raise DetextError(f"--{name} {value} is not supported. {reason}.")
        else:
            ours[RENAMED.get(name, name)] = _our_value(name, value)
    return _with_our_loss(_with_2x_task(_without_deep(ours)))


def our_spelling(name: str, value: str) -> str:
    """Returns the current name of a flag's value, and refuses a value that is no longer supported."""
    if (name, value) in _REFUSED_VALUES:
        raise DetextError(f"--{name} {value} is not supported. {_REFUSED_VALUES[name, value]}.")
    return RENAMED_VALUES.get(name, {}).get(value, value)


def _our_value(name: str, value: Any) -> Any:
    if name in ("num_wide", "num_wide_sp"):
        sizes = Flag(name, int, True, [], "", low=0).parse(value)
        # 2.x numbers its sparse features from 1, and writes 0 for "none".
        return [size + (name == "num_wide_sp") for size in sizes if size]
    return our_spelling(name, value) if isinstance(value, str) else value


def _feature_names(given: dict[str, Any]) -> list[str]:
    """Returns the value of --feature_names, which every 2.x command has."""
    return list(Flag("feature_names", str, True, [], "").parse(given.get("feature_names")))


def _without_deep(given: dict[str, Any]) -> dict[str, Any]:
    """Applies --use_deep False, which takes the text and id columns out of --feature_names."""
    if Flag("use_deep", bool, False, True, "").parse(given.pop("use_deep", None)):
        return given
    names = _feature_names(given)
    wide = [name for name in names if name not in ("query", "text") and not name.startswith(_DEEP_PREFIXES)]
    if not wide:
        raise DetextError(
            "--use_deep False is not supported without wide columns in --feature_names. "
            "Remove it, and name only wide columns, as with --dense_ftrs_column_names."
        )
    return given | {"feature_names": wide}


def _with_2x_task(given: dict[str, Any]) -> dict[str, Any]:
    """Makes a 2.x command with several classes a classifier, since 2.x has no --task_type."""
    if given.get("task_type") is not None or not _feature_names(given):
        return given
    classes = Flag("num_classes", int, False, 1, "").parse(given.get("num_classes"))
    return given | {"task_type": MULTICLASS} if classes > 1 else given


def _with_our_loss(given: dict[str, Any]) -> dict[str, Any]:
    """Turns --use_tfr_loss, --tfr_loss_fn and --lambda_metric into --ltr_loss_fn."""
    use_tfr, tfr_loss, lambda_metric = (given.pop(name, None) for name in _LOSS_FLAGS)
    tfr_loss = Flag("tfr_loss_fn", str, False, None, "", tuple(_TFR_LOSSES)).parse(tfr_loss)
    ours = Flag("ltr_loss_fn", str, False, None, "").parse(given.get("ltr_loss_fn"))
    if Flag("use_tfr_loss", bool, False, False, "").parse(use_tfr):
        loss = _TFR_LOSSES[tfr_loss or "softmax_loss"]
        if ours not in (None, loss):
            log.warning(f"--ltr_loss_fn: no effect beside --use_tfr_loss, which picks {loss}.")
        given["ltr_loss_fn"] = ours = loss
    elif tfr_loss:
        log.warning("--tfr_loss_fn: no effect without --use_tfr_loss.")
    is_off = isinstance(lambda_metric, str | int | list | dict) and not lambda_metric
    if not is_off and Flag("lambda_metric", str, False, None, "", ("ndcg",)).parse(lambda_metric):
        if ours in (None, "pairwise", "lambdarank"):
            given["ltr_loss_fn"] = "lambdarank"
        else:
            log.warning(f"--lambda_metric: no effect on {ours}. It weighs the pairwise loss.")
    return given
