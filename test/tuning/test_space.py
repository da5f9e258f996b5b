"""How --ranges are read, and what flags a trial gets."""

import pytest

from detext import DetextArg, DetextError
from detext.args.defaults import with_defaults
from detext.args.tune_args import Interval, TuneArgs, parse_ranges
from detext.spec.model_spec import ModelSpec
from detext.spec.vocabularies import Vocabularies
from detext.tuning.space import Space

FILES = "--train_file a --out_dir b"
MANY = {"doc_id_column_names": ["brand", "colour", "size", "tags"]}


def ranges_of(text):
    return parse_ranges(TuneArgs.__from_argv__(f"{FILES} --num_trials 1 --ranges {text}").ranges)


def space_of(ranges="", **flags):
    given = DetextArg(train_file="a", out_dir="b", **flags)
    roles = {name: [] for name, value in vars(given).items() if name.endswith("_names") and value is None}
    roles |= {"doc_text_column_names": ["title"], "query_column_name": "query", "task_type": "ranking"}
    spec = ModelSpec(with_defaults(given.replace(**roles), 10), [], Vocabularies(), None, None)
    return Space(given, spec, ranges_of(ranges) if ranges else {})


def test_intervals_choices_and_lists():
    assert ranges_of(
        "learning_rate=1e-4:1e+0 num_filters=8:64 ltr_loss_fn=softmax,hinge num_hidden=0,64+32 trees=true,0"
    ) == {
        "learning_rate": Interval(1e-4, 1.0),
        "num_filters": Interval(8, 64),
        "ltr_loss_fn": ["softmax", "hinge"],
        "num_hidden": ["0", "64+32"],
        "trees": ["True", "False"],
    }


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("learning_rat=1:2", "Did you mean learning_rate"),
        ("dropout=0:1", "--dropout must be below 1"),
        ("dropout=0.5:0.1", "from a lower number to a higher"),
        ("num_filters=1.5:3", "takes a whole number"),
        ("ltr_loss_fn=softmax,softmux", "not 'softmux'"),
        ("dropout", "is no range"),
        ("dropout=0 dropout=0.1", "twice"),
        ("pmetric=map,mrr", "how it is measured"),
    ],
)
def test_a_bad_range_is_refused(text, message):
    with pytest.raises(DetextError, match=message):
        ranges_of(text)


def test_the_seed_of_the_folds_has_no_range():
    with pytest.raises(DetextError, match="picks the lists"):
        TuneArgs.__from_argv__(f"{FILES} --num_trials 2 --num_folds 2 --ranges random_seed=1,2")


def test_a_budget_is_needed():
    with pytest.raises(DetextError, match="--num_trials or --max_minutes"):
        TuneArgs.__from_argv__(FILES)


@pytest.mark.parametrize("flags", [{}, MANY, {"ftr_ext": "lstm"}, {"ftr_ext": "bert", "bert_hub_url": "m"}])
def test_the_usual_space_has_the_default_in_it(flags):
    space = space_of(**flags)
    assert space.has_default and "learning_rate" in space.ranges
    assert ("lr_bert" in space.ranges) == ("bert_hub_url" in flags)


def test_a_given_flag_is_not_searched_even_if_it_has_its_default_value():
    assert {"ltr_loss_fn", "dropout"}.isdisjoint(space_of(ltr_loss_fn="softmax", dropout=0.1).ranges)


def test_a_trial_keeps_the_trees_and_the_small_network_of_the_default():
    changes = space_of("num_filters=8,16 dropout=0:0.5", **MANY).changes(
        {"num_filters": "8", "dropout": 0.123456}
    )
    assert changes == {
        "trees": True,
        "filter_window_sizes": [1, 2],
        "num_filters": 8,
        "max_len": 16,
        "dropout": 0.123,
    }


def test_a_trial_without_features_for_trees_has_none():
    space = space_of("emb_sim_func=inner,inner+lexical")
    assert [space.changes({"emb_sim_func": one})["trees"] for one in ("inner", "inner+lexical")] == [
        False,
        True,
    ]


def test_a_search_with_nothing_to_vary_is_refused():
    flags = {"learning_rate": 0.01, "train_batch_size": 8, "ltr_loss_fn": "hinge", "dropout": 0.1}
    with pytest.raises(DetextError, match="name what to search with --ranges"):
        space_of(**flags, weight_decay=1, num_hidden=[8], emb_sim_func=["lexical"])


def test_a_range_is_judged_beside_the_given_flags(logged):
    assert space_of("steps_per_eval=10,50").changes({"steps_per_eval": "10"})["steps_per_eval"] == 10
    assert not logged
    assert "lr_bert" not in space_of("lr_bert=0:1").changes({"lr_bert": 0.5}) and "no effect" in logged[0]
    with pytest.raises(DetextError, match="--init_from has settled --num_hidden"):
        space_of("num_hidden=0,8", init_from="old")


def test_a_command_that_starts_from_a_model_keeps_flags_at_their_default():
    args = DetextArg.__from_argv__(f"{FILES} --init_from old --we_trainable").replace(use_bert_dropout=False)
    assert args.command().endswith("--init_from old --we_trainable True --use_bert_dropout False")
