"""Which commands get trees, and which network."""

import pytest

from detext import DetextArg
from detext.args.defaults import leaves_network_open, why_network_alone, with_defaults

FEW = "--doc_text_column_names title body"
MANY = f"{FEW} --doc_id_column_names brand --dense_ftrs_column_names price rating"


def parsed(flags):
    """The flags as a worker gets them: written out, and read again."""
    args = DetextArg.__from_argv__(f"--train_file a --out_dir b --task_type ranking {flags}")
    return DetextArg.__from_argv__(args.__to_argv__())


def network(flags):
    args = with_defaults(parsed(flags), 10)
    return args.filter_window_sizes, args.num_filters, args.max_len


@pytest.mark.parametrize(
    ("flags", "has_trees"),
    [
        ("--learning_rate 0.1 --max_len 9", True),
        ("--ltr_loss_fn softmax", True),
        ("--ltr_loss_fn pointwise --num_hidden 8 --emb_sim_func inner lexical", True),
        ("--notrees", False),
        ("--teacher_score_column_name t", False),
        ("--ftr_ext lstm --trees", True),
    ],
)
def test_a_ranker_has_trees(flags, has_trees):
    assert with_defaults(parsed(flags), 10).trees is has_trees


@pytest.mark.parametrize(
    "flag", ["--ftr_ext cnn", "--num_units 8", "--feature_names label", "--vocab_file v"]
)
def test_a_named_encoder_and_detexts_style_get_the_network_alone(flag):
    assert not with_defaults(parsed(flag), 10).trees
    assert flag.split()[0] in why_network_alone(parsed(flag))


@pytest.mark.parametrize("flag", ["", "--trees", "--notrees", "--all_columns", "--ltr_loss_fn pairwise"])
def test_only_the_columns_and_the_encoder_flags_size_the_cnn(flag):
    assert network(f"{MANY} {flag}") == ([1, 2], 32, 16)
    assert network(f"{FEW} {flag}") == network(f"{MANY} --ftr_ext cnn {flag}") == ([1, 2, 3], 100, 64)


@pytest.mark.parametrize(
    ("flags", "is_open"),
    [
        (f"{MANY} --trees --random_seed 2 --pmetric map", True),
        ("--ftr_ext cnn", False),
        ("--num_epochs 2", False),
        ("--learning_rate 0.1", False),
        ("--emb_sim_func inner", False),
        ("--in_batch_negatives", False),
        ("--init_from run", False),
    ],
)
def test_whether_a_command_leaves_the_network_open(flags, is_open):
    assert leaves_network_open(parsed(flags)) is is_open
