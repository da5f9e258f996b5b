import pytest

from detext import DetextArg
from detext.args.defaults import default_epochs, with_defaults
from detext.args.flag import narrow
from detext.train.plan import PlanConfig, Position, make_plan


def plan(lists=1000, replicas=1, start=(0, 0), ranks=0, **flags):
    args = DetextArg(train_file="t", out_dir="o", task_type="ranking", train_batch_size=10, **flags)
    config = narrow(with_defaults(args, list_size=5), PlanConfig, default_epochs=default_epochs(args, lists))
    return make_plan(config, lists, replicas, Position(*start), ranks)


@pytest.mark.parametrize(
    ("flags", "steps"),
    [
        ({"num_train_steps": 10}, 10),
        ({"num_train_steps": 0}, 0),
        ({"num_epochs": 3}, 300),
        ({"num_epochs": 0.07}, 7),
        ({"num_epochs": 1, "replicas": 3}, 34),
        ({"num_epochs": 1, "gradient_accumulation_steps": 4}, 25),
        ({"num_epochs": 2, "num_train_steps": 5}, 200),
        ({"num_epochs": 0, "num_train_steps": 5}, 5),
    ],
)
def test_steps(flags, steps):
    assert plan(**flags).steps == steps


def test_rounds_set_the_interval_and_the_last_step_is_evaluated():
    made = plan(num_train_steps=11, num_eval_rounds=3)
    assert [step for step in range(1, 12) if made.evaluates_after(step)] == [3, 6, 9, 11]
    assert plan(num_train_steps=2, num_eval_rounds=5).steps_per_eval == 1


def test_the_rate_warms_up_and_then_falls():
    made = plan(num_train_steps=10, num_warmup_steps=2)
    assert [made.rate_factor(step) for step in (0, 1, 2, 9)] == pytest.approx([0.5, 1, 0.8, 0.1])
    assert plan(num_train_steps=10, use_lr_schedule=False).rate_factor(9) == 1


def test_horovod_divides_given_steps_but_never_to_zero():
    flags = {"num_train_steps": 100, "num_warmup_steps": 3, "steps_per_eval": 40, "steps_per_stats": 2}
    made = plan(replicas=4, ranks=4, **flags)
    assert (made.steps, made.warmup_steps, made.steps_per_eval, made.steps_per_stats) == (25, 1, 10, 1)
    assert plan(replicas=4, ranks=4, num_epochs=2).steps == 50


def test_resuming_on_more_replicas_keeps_the_progress():
    resumed = plan(num_epochs=2, replicas=2, start=(100, 1000))
    assert resumed.steps == 150
    assert resumed.rate_factor(100) == plan(num_epochs=2).rate_factor(100)
