"""Every flag of LinkedIn DeText 3.x and 2.x, with its default there and with another value."""

import shlex

import pytest

from detext import DetextArg, DetextError
from detext.args import legacy
from detext.args.flag import flags_of
from test.support import ROOT

# Flag → (DeText's default, or a usual value where it requires one; another value), as DeText parses them.
WORKS = {
    "train_file": ("train", "a,b/*"),
    "dev_file": ("dev", "a,b/*"),
    "test_file": ("test", "a,b/*"),
    "out_dir": ("out", "hdfs://runs/1"),
    "distribution_strategy": ("one_device", "mirrored"),
    "num_gpu": (0, 2),
    "all_reduce_alg": (None, "nccl"),
    "run_eagerly": (False, True),
    "num_train_steps": (1, 500),
    "num_epochs": (0, 3),
    "steps_per_stats": (100, 10),
    "steps_per_eval": (1000, 10),
    "num_eval_rounds": (0, 4),
    "num_eval_steps": (0, 4),
    "resume_training": (False, True),
    "keep_checkpoint_max": (5, 0),
    "train_batch_size": (32, 2),
    "test_batch_size": (32, 2),
    "random_seed": (1234, 0),
    "label_column_name": ("", "y"),
    "query_column_name": ("", "q"),
    "weight_column_name": ("", "w"),
    "uid_column_name": ("", "u"),
    "task_id_column_name": ("", "t"),
    "doc_text_column_names": ([], ["a", "b"]),
    "user_text_column_names": ([], ["a", "b"]),
    "doc_id_column_names": ([], ["a", "b"]),
    "user_id_column_names": ([], ["a", "b"]),
    "dense_ftrs_column_names": ([], ["a", "b"]),
    "nums_dense_ftrs": ([], [2, 3]),
    "sparse_ftrs_column_names": ([], ["a", "b"]),
    "nums_sparse_ftrs": ([], [20, 30]),
    "shallow_tower_sparse_ftrs_column_names": ([], ["a", "b"]),
    "nums_shallow_tower_sparse_ftrs": ([], [20, 30]),
    "task_ids": (None, [0, 1]),
    "task_weights": (None, [0.2, 0.8]),
    "std_file": (None, "std.fromspark"),
    "vocab_file": ("", "vocab.txt"),
    "vocab_file_for_id_ftr": ("", "ids.txt"),
    "we_file": ("", "we.pkl"),
    "we_file_for_id_ftr": ("", "ids.pkl"),
    "we_trainable": (True, False),
    "we_trainable_for_id_ftr": (True, False),
    "UNK": ("[UNK]", "<unk>"),
    "CLS": ("[CLS]", "<s>"),
    "SEP": ("[SEP]", "</s>"),
    "UNK_FOR_ID_FTR": ("[UNK]", "?"),
    "max_len": (32, 16),
    "ftr_ext": ("cnn", "lstm"),
    "num_units": (128, 8),
    "num_units_for_id_ftr": (128, 8),
    "filter_window_sizes": ([3], [1, 2]),
    "num_filters": (100, 4),
    "num_layers": (1, 2),
    "bidirectional": (False, True),
    "forget_bias": (1.0, -0.5),
    "rnn_dropout": (0.0, 0.2),
    "bert_hub_url": (None, "models/bert"),
    "lr_bert": (0.0, 1e-5),
    "emb_sim_func": (["inner"], ["hadamard", "diff", "concat"]),
    "add_doc_projection": (False, True),
    "add_user_projection": (False, True),
    "rescale_dense_ftrs": (True, False),
    "sparse_embedding_size": (1, 10),
    "sparse_embedding_same_ftr_combiner": ("sum", "mean"),
    "sparse_embedding_cross_ftr_combiner": ("sum", "concat"),
    "num_hidden": ([], [100, 0]),
    "task_type": ("ranking", "multilabel_classification"),
    "num_classes": (1, 6),
    "ltr_loss_fn": ("pairwise", "pointwise"),
    "l1": (0.0, 0.1),
    "l2": (0.0, 0.1),
    "optimizer": ("sgd", "lamb"),
    "learning_rate": (1.0, 0.002),
    "use_lr_schedule": (True, False),
    "num_warmup_steps": (0, 10),
    "use_bias_correction_for_adamw": (False, True),
    "max_gradient_norm": (1.0, 5.0),
    "pmetric": ("ndcg@10", "li_mrr@5"),
    "all_metrics": (None, ["precision@1", "traditional_ndcg@10"]),
    "feature_names": (["label", "query", "doc_title"], ["label", "wide_ftrs"]),
    "bert_config_file": (None, "config.json"),
    "use_bert_dropout": (False, True),
    "use_horovod": (False, True),
}

# What a flag needs beside it, when it has its other value.
BESIDE = {
    "all_reduce_alg": "--distribution_strategy mirrored --num_gpu 2",
    "task_weights": "--task_ids 0 1",
    "bert_hub_url": "--ftr_ext bert",
    "bert_config_file": "--ftr_ext bert --vocab_file vocab.txt",
}

# DeText's words → ours.
MAPS = {
    "--ltr pairwise": "--ltr_loss_fn pairwise",
    "--ltr=pointwise": "--ltr_loss_fn pointwise",
    "--use_tfr_loss False": "",
    "--use_tfr_loss True": "--ltr_loss_fn softmax",
    "--tfr_loss_fn softmax_loss --use_tfr_loss True": "--ltr_loss_fn softmax",
    "--tfr_loss_fn pairwise_logistic_loss --use_tfr_loss True": "--ltr_loss_fn pairwise",
    "--lambda_metric None": "",
    "--lambda_metric ndcg": "--ltr_loss_fn lambdarank",
    "--lambda_metric ndcg --ltr pairwise": "--ltr_loss_fn lambdarank",
    "--task_type multiclass_classification": "--task_type classification",
    "--num_wide 0": "",
    "--num_wide 3": "--nums_dense_ftrs 3",
    "--num_wide_sp None": "",
    "--num_wide_sp 8": "--nums_sparse_ftrs 9",
    "--sp_emb_size 1": "",
    "--sp_emb_size 4": "--sparse_embedding_size 4",
    "--elem_rescale True": "",
    "--elem_rescale False": "--rescale_dense_ftrs False",
    "--use_deep True": "",
    "--use_deep False --feature_names label,query,doc_a,usrId_b,wide_ftrs": "--feature_names label wide_ftrs",
    "--use_doc_projection False": "",
    "--use_doc_projection True": "--add_doc_projection",
    "--use_usr_projection False": "",
    "--use_usr_projection True": "--add_user_projection",
    "--optimizer bert_adam": "--optimizer adamw",
    "--optimizer bert_lamb": "--optimizer lamb",
    "--num_classes 6 --feature_names a": "--num_classes 6 --feature_names a --task_type classification",
}

DERIVED = """feature_type2name feature_name2num has_query use_dense_ftrs use_sparse_ftrs total_num_dense_ftrs
    total_num_sparse_ftrs num_doc_fields num_user_fields num_doc_id_fields num_user_id_fields num_id_fields
    num_text_fields ftr_mean ftr_std max_filter_window_size hvd_info"""
NEEDLESS = {
    "explicit_allreduce": (True, False),
    "PAD": ("[PAD]", "<pad>"),
    "MASK": ("[MASK]", "<mask>"),
    "PAD_FOR_ID_FTR": ("[PAD]", "<pad>"),
    "min_len": (3, 1),
    "tokenization": ("punct", "plain"),
    "add_first_dim_for_query_placeholder": (False, True),
    "add_first_dim_for_usr_placeholder": (False, True),
    "init_weight": (0.1, 0.5),
    "score_rescale": (None, [-1.0, 2.0]),
    **dict.fromkeys(DERIVED.split(), (None, 1)),
}

# The default passes, and the other value is refused with this advice.
REFUSED = {
    "vocab_hub_url": ("", "hub/vocab", "--vocab_file"),
    "vocab_hub_url_for_id_ftr": ("", "hub/vocab", "--vocab_file_for_id_ftr"),
    "embedding_hub_url": ("", "hub/words", "--we_file"),
    "embedding_hub_url_for_id_ftr": ("", "hub/ids", "--we_file_for_id_ftr"),
    "tfr_lambda_weights": (None, "ndcg", "--ltr_loss_fn lambdarank"),
    "bert_checkpoint": (None, "bert_model.ckpt", "--bert_hub_url"),
    "use_deep": (True, False, "--dense_ftrs_column_names"),
    "explicit_empty": (False, True, "Remove the flag"),
    "ftr_ext": ("cnn", "lstm_lm", "--ftr_ext lstm"),
    "normalized_lm": (False, True, "--ftr_ext lstm"),
    "unit_type": ("lstm", "gru", "Remove the flag"),
    "num_residual_layers": (0, 1, "--num_layers"),
    "metadata_path": (None, "meta.json", "TFRecord"),
}

EVERY_FLAG = {*WORKS, *NEEDLESS, *REFUSED, *(words.replace("=", " ").split()[0][2:] for words in MAPS)}


def parse(line):
    argv = ["--train_file", "train", "--out_dir", "out", *shlex.split(line)]
    return DetextArg.__from_argv__(argv, error_on_unknown=True)


def typed(name, value):
    return shlex.join([f"--{name}", *map(str, value if isinstance(value, list) else [value])])


def construct(**flags):
    return DetextArg(**{"train_file": "train", "out_dir": "out", **flags})


@pytest.mark.parametrize("name", WORKS)
def test_works(name, logged):
    default, other = WORKS[name]
    ours = flags_of(DetextArg)[name].default
    assert getattr(parse(typed(name, default)), name) == (ours if default is None else default)
    assert getattr(parse(f"{typed(name, other)} {BESIDE.get(name, '')}"), name) == other
    assert not logged


@pytest.mark.parametrize("theirs", MAPS)
def test_maps(theirs, logged):
    assert parse(theirs) == parse(MAPS[theirs])
    assert not logged


@pytest.mark.parametrize("name", NEEDLESS)
def test_warns_once_that_it_is_needless(name, logged):
    for value in NEEDLESS[name]:
        assert parse(typed(name, value)) == construct(**{name: value}) == parse("")
    assert len(logged) == 4
    assert all(line.startswith(f"warning: --{name}: no effect, because ") for line in logged)


@pytest.mark.parametrize("name", REFUSED)
def test_is_refused_with_advice_unless_it_has_its_default(name):
    default, other, advice = REFUSED[name]
    assert parse(typed(name, default)) == construct(**{name: default}) == parse("")
    for attempt in (lambda: parse(typed(name, other)), lambda: construct(**{name: other})):
        with pytest.raises(DetextError, match=f"--{name} {other} is not supported.*{advice}"):
            attempt()


def test_all_of_detexts_defaults_pass_together():
    defaults = {name: values[0] for name, values in (WORKS | NEEDLESS | REFUSED).items()}
    args = parse(" ".join(typed(*pair) for pair in defaults.items()))
    assert args == construct(**defaults)
    assert (args.optimizer, args.ltr_loss_fn, args.task_type) == ("sgd", "pairwise", "ranking")


def test_a_2x_command():
    args = parse(
        "--ftr_ext=cnn --feature_names=query,label,wide_ftrs,doc_title --ltr=softmax --num_wide=3 "
        "--num_classes 1 --num_hidden 0 --num_epochs 0 --tokenization punct --all_metrics "
        "--optimizer=bert_adam --task_ids 0,1 --task_weights 0.2,0.8 --lambda_metric=None --pmetric=ndcg@10"
    )
    assert (args.task_type, args.nums_dense_ftrs, args.num_hidden, args.all_metrics) == (None, [3], [0], [])


def test_old_names_work_in_python():
    old = construct(ltr="pairwise", num_wide=3, optimizer="bert_lamb", elem_rescale=False)
    assert old == parse("--ltr_loss_fn pairwise --nums_dense_ftrs 3 --optimizer lamb --norescale_dense_ftrs")


@pytest.mark.parametrize(
    ("line", "loss", "idle"),
    [
        ("--tfr_loss_fn pairwise_logistic_loss", "softmax", "tfr_loss_fn"),
        ("--ltr pointwise --lambda_metric ndcg", "pointwise", "lambda_metric"),
        ("--ltr pointwise --use_tfr_loss True", "softmax", "ltr_loss_fn"),
    ],
)
def test_a_loss_flag_that_loses_is_named(line, loss, idle, logged):
    assert parse(line).ltr_loss_fn == loss
    assert [message.partition(" no effect")[0] for message in logged] == [f"warning: --{idle}:"]


@pytest.mark.parametrize(
    "line", ["--ltr pointwise --ltr_loss_fn hinge", "--ltr hinge --ltr_loss_fn pointwise --ltr hinge"]
)
def test_the_later_of_two_names_wins(line):
    assert parse(line).ltr_loss_fn == "hinge"


@pytest.mark.parametrize("line", ["--lambda_metric map", "--tfr_loss_fn x", "--num_wide -1", "--use_deep x"])
def test_old_flags_are_checked_too(line):
    with pytest.raises(DetextError, match=line.split()[0]):
        parse(line)


def test_this_list_covers_every_translated_flag():
    assert {*legacy.RENAMED, *legacy.NEEDLESS, *legacy.REFUSED} <= EVERY_FLAG


def test_the_migration_guide_names_every_flag():
    guide = (ROOT / "docs/migrating.md").read_text(encoding="utf-8")
    assert [name for name in sorted(EVERY_FLAG) if f"`{name}`" not in guide] == []
