"""Defaults that depend on the task and the encoder. docs/models.md tabulates them."""

from typing import Any

from detext.args import groups
from detext.args.detext_arg import DetextArg
from detext.args.flag import flags_of
from detext.args.groups import ENCODER_FLAGS, RANKING
from detext.args.metric_names import DEFAULT_METRICS

# A small data set gets more epochs, so that the optimizer has steps enough.
_FEWEST_STEPS, _MOST_EPOCHS = 400, 50

_WORD_RANKER = {
    "max_len": 64,
    "emb_sim_func": ["inner", "concat", "lexical"],
    "num_hidden": [64],
    "dropout": 0.3,
    "num_eval_rounds": 20,
    "early_stopping_patience": 8,
    "learning_rate": 0.003,
    "batch_documents": 2048,
    "num_epochs": 5,
}
# Where a document has many columns, their signals do most of the work. The network adds what those cannot
# know, such as synonyms, and for that a small one that reads the start of each text is enough.
_MANY_COLUMNS = 5
SMALL_CNN = {"filter_window_sizes": [1, 2], "num_filters": 32, "max_len": 16}
_BRIEF = {"num_epochs": 1, "num_eval_rounds": 5, "early_stopping_patience": 3}
_WORD_CLASSIFIER = _WORD_RANKER | {"num_hidden": [0], "dropout": 0.5, "num_epochs": 15}
_BERT_RANKER = {
    "max_len": 256,
    "emb_sim_func": ["inner"],
    "num_hidden": [64],
    "dropout": 0.0,
    "num_eval_rounds": 5,
    "early_stopping_patience": 3,
    "learning_rate": 0.001,
    "lr_bert": 2e-5,
    "batch_documents": 80,
    "num_epochs": 1,
}
_BERT_CLASSIFIER = _BERT_RANKER | {
    "emb_sim_func": ["inner", "hadamard", "concat"],
    "num_hidden": [0],
    "dropout": 0.1,
    "learning_rate": 0.003,
    "lr_bert": 1e-4,
    "num_epochs": 5,
}
_RATES = {"sgd": 0.3, "lamb": 0.02}
_FROM_SCRATCH = {"lr_bert": 5e-4}

# Only the commands of LinkedIn's DeText list their features, or split their texts beforehand.
_DETEXT_STYLE = ("feature_names", "vocab_file")
_OF_NETWORK = (
    *ENCODER_FLAGS,
    *(name for name in flags_of(groups.ScorerArgs) if name != "trees"),
    *flags_of(groups.OptimizerArgs),
    *("max_len", "num_units_for_id_ftr", "we_file_for_id_ftr", "ltr_loss_fn", "l1", "l2"),
    *("num_epochs", "num_train_steps", "train_batch_size", "gradient_accumulation_steps", "max_list_size"),
    *("num_eval_rounds", "steps_per_eval", "early_stopping_patience", "profile_steps", "run_eagerly"),
)


def why_network_alone(args: DetextArg) -> str:
    """Returns why a ranker's command gets no trees unless it asks for them; "" if it gets them."""
    if named := [name for name in ENCODER_FLAGS if args.is_named(name)]:
        return f"the command names its encoder, with --{named[0]}"
    if named := [name for name in _DETEXT_STYLE if args.is_given(name)]:
        return f"the command is in the style of LinkedIn's DeText, with --{named[0]}"
    return ""


def leaves_network_open(given: DetextArg) -> bool:
    """Whether the command leaves the network and its training entirely to the defaults."""
    is_named = given.init_from or why_network_alone(given) or any(map(given.is_named, _OF_NETWORK))
    return _ranks_by_labels(given) and not is_named


def trains_briefly(args: DetextArg) -> bool:
    """Whether a new network gets a short schedule, since the trees have many columns to learn from."""
    return bool(args.trees and _has_many_columns(args))


def uses_history(args: DetextArg) -> bool:
    """Whether the trees get a history. That needs documents which recur in service, as a catalogue's do."""
    return bool(args.trees and (args.corpus_file or _has_many_columns(args)))


def with_defaults(args: DetextArg, list_size: float, is_brief: bool | None = None) -> DetextArg:
    """Returns `args` with defaults for the flags that were not given.

    `list_size` is the mean list size, and `is_brief` a stored model's `trains_briefly`.
    """
    is_open = _ranks_by_labels(args) and not why_network_alone(args)
    if is_open and _has_many_columns(args):
        args = args.replace(**{name: one for name, one in SMALL_CNN.items() if not args.is_named(name)})
    args = args.replace(trees=is_open) if args.trees is None else args
    defaults = _recipe(args, trains_briefly(args) if is_brief is None else is_brief) | _metrics(args)
    defaults |= {"num_units": 64, "num_units_for_id_ftr": 32, "num_folds": 0}
    del defaults["num_epochs"]  # It depends on the size of the data: see default_epochs.
    # Memory grows with the documents in a batch, so long lists get smaller batches.
    documents = defaults.pop("batch_documents")
    trained_size = min(list_size, args.max_list_size or list_size)
    defaults["train_batch_size"] = min(32, max(1 + args.in_batch_negatives, round(documents / trained_size)))
    defaults["test_batch_size"] = min(256, max(1, round(documents / list_size)))
    if args.num_epochs or args.num_train_steps is not None:
        defaults["early_stopping_patience"] = 0
    if args.steps_per_eval:
        defaults["num_eval_rounds"] = 0
    if args.task_type != RANKING and args.dense_ftrs_column_names:
        defaults["num_hidden"] = [256]  # Unlike text vectors, numbers need a layer to combine them.
    if args.bert_hub_url and args.task_type == RANKING and _reads_one_pair(args):
        defaults["num_hidden"] = [0]  # Nothing is left to combine, and it fits Hugging Face's format.
    if args.bert_mode == "cross":
        defaults["emb_sim_func"] = ["inner"] if args.doc_id_column_names and args.user_id_column_names else []
    args = args.replace(**{name: value for name, value in defaults.items() if getattr(args, name) is None})
    if args.pmetric in args.all_metrics:
        return args
    return args.replace(all_metrics=[args.pmetric, *args.all_metrics])


def default_epochs(args: DetextArg, lists: int, is_brief: bool = False) -> int:
    """Returns the default number of epochs. A small data set gets more, except with a pretrained BERT."""
    epochs = _recipe(args, is_brief)["num_epochs"]
    if args.bert_hub_url:
        return int(epochs)
    return int(max(epochs, min(_MOST_EPOCHS, round(_FEWEST_STEPS * args.train_batch_size / lists))))


def _ranks_by_labels(args: DetextArg) -> bool:
    return args.task_type in (None, RANKING) and not (args.has_teacher or args.in_batch_negatives)


def _has_many_columns(args: DetextArg) -> bool:
    """Whether documents have text, and many features in all."""
    kinds = (args.doc_text_column_names, args.doc_id_column_names, args.dense_ftrs_column_names)
    return bool(args.doc_text_column_names) and sum(len(names or []) for names in kinds) >= _MANY_COLUMNS


def _reads_one_pair(args: DetextArg) -> bool:
    """Whether the network has no input but a query and one text, which it compares in the usual way."""
    others = (
        *(args.user_text_column_names, args.doc_id_column_names, args.user_id_column_names),
        *(args.dense_ftrs_column_names, args.sparse_ftrs_column_names, args.add_doc_projection),
        args.emb_sim_func not in (None, ["inner"]),
        len(args.task_ids) > 1,
    )
    return bool(args.query_column_name) and len(args.doc_text_column_names or []) == 1 and not any(others)


def _recipe(args: DetextArg, is_brief: bool) -> dict[str, Any]:
    """Returns the defaults for this task, encoder and optimizer."""
    ranks = args.task_type == RANKING
    if args.ftr_ext == "bert":
        recipe = (_BERT_RANKER if ranks else _BERT_CLASSIFIER) | (
            _FROM_SCRATCH if args.bert_config_file else {}
        )
    else:
        recipe = _WORD_RANKER if ranks else _WORD_CLASSIFIER
        if ranks and args.doc_text_column_names:
            recipe = recipe | {"learning_rate": 0.0015}  # At a higher rate, it memorizes the texts.
        recipe = recipe | _BRIEF if is_brief else recipe
    return recipe | {"learning_rate": _RATES.get(args.optimizer, recipe["learning_rate"])}


def _metrics(args: DetextArg) -> dict[str, Any]:
    """Returns the defaults of --all_metrics and --pmetric."""
    usual = DEFAULT_METRICS[args.task_type]
    scalars = [name for name in args.all_metrics or [] if name != "confusion_matrix"]
    return {"all_metrics": usual, "pmetric": scalars[0] if scalars and usual[0] not in scalars else usual[0]}
