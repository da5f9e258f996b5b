"""The flags that a search varies, and how a trial's values become the flags of a run."""

import dataclasses
import itertools
import math
import random
from typing import Any

import optuna.distributions as distributions

from detext.args import DetextArg
from detext.args.defaults import SMALL_CNN
from detext.args.groups import ENCODER_FLAGS, RANKING
from detext.args.rules import idle_flags
from detext.args.tune_args import Interval, Range, as_choice, value_of
from detext.console import log
from detext.errors import DetextError
from detext.spec.model_spec import ModelSpec, uses_lexical
from detext.train.preparation.model_flags import FIXED_ON_RETRAINING
from detext.train.preparation.new_model import has_tree_features

Params = dict[str, Any]  # By flag: a number, or a choice as it is typed.

_LARGEST_GRID = 64


class Space:
    """The ranges of a search around the model that the `given` flags make."""

    def __init__(self, given: DetextArg, default: ModelSpec, ranges: dict[str, Range]) -> None:
        self._given, self._spec, self._default = given, default, default.args
        # A resolved num_eval_rounds would make steps_per_eval seem to have no effect.
        self._unresolved = default.args.replace(num_eval_rounds=given.num_eval_rounds)
        if fixed := [name for name in ranges if given.init_from and name in FIXED_ON_RETRAINING]:
            raise DetextError(f"--ranges: the model of --init_from has settled --{fixed[0]}. Remove it.")
        for name in sorted(ranges.keys() & idle_flags(self._unresolved)):
            log.warning(f"--ranges: --{name} has no effect, unless another range gives it one.")
        usual = {name: one for name, one in _usual_ranges(default).items() if not given.is_named(name)}
        self.ranges = ranges or {
            name: one for name, one in usual.items() if name not in idle_flags(default.args)
        }
        if not self.ranges:
            raise DetextError(
                "The command gives every flag that is searched by default. "
                "Leave some out, or name what to search with --ranges."
            )
        self.distributions = {name: _distribution(one) for name, one in self.ranges.items()}

    @property
    def size(self) -> float:
        """The number of combinations of the choices; infinite if a range is an interval."""
        return math.prod(math.inf if isinstance(one, Interval) else len(one) for one in self.ranges.values())

    @property
    def has_default(self) -> bool:
        return len(self.default_params()) == len(self.ranges)

    def combinations(self, seed: int) -> list[Params]:
        """Returns every combination in a random order, if there are few; otherwise none."""
        if self.size > _LARGEST_GRID:
            return []
        grid = [dict(zip(self.ranges, one, strict=True)) for one in itertools.product(*self.ranges.values())]
        return random.Random(seed).sample(grid, len(grid))

    def default_params(self) -> Params:
        """Returns the default's values, for the flags whose ranges have them."""
        found: Params = {}
        for name, allowed in self.ranges.items():
            value = getattr(self._default, name)
            if isinstance(allowed, Interval):
                is_inside = type(value) in (int, float) and allowed.low <= value <= allowed.high
                found |= {name: value} if is_inside else {}
            elif as_choice(value) in allowed:
                found[name] = as_choice(value)
        return found

    def default_values(self) -> Params:
        values = {name: getattr(self._default, name) for name in self.ranges}
        return {name: "" if value is None else as_choice(value) for name, value in values.items()}

    def changes(self, params: Params) -> dict[str, Any]:
        """Returns the flags that make a trial out of the given ones. Those without effect are left out."""
        values = {
            name: value_of(name, _rounded(chosen, self.ranges[name])) for name, chosen in params.items()
        }
        # Naming a part of the encoder would otherwise turn off the trees, and resize the CNN.
        small = SMALL_CNN if any(name in ENCODER_FLAGS for name in values) else ()
        kept = {name: getattr(self._default, name) for name in ("trees", *small)}
        kept = {name: value for name, value in kept.items() if value != getattr(self._given, name)}
        flags = self._unresolved.replace(**values)
        if "trees" in kept and not has_tree_features(dataclasses.replace(self._spec, args=flags)):
            kept["trees"] = False
        idle = idle_flags(flags)
        return {name: value for name, value in (kept | values).items() if name not in idle}


def _usual_ranges(default: ModelSpec) -> dict[str, Range]:
    """Returns the ranges for this kind of model. Each has the default's value in it."""
    args, schema = default.args, default.schema
    ranges: dict[str, Range] = {
        "learning_rate": _around(args.learning_rate, 8),
        "train_batch_size": _with(
            args.train_batch_size, *(max(2, args.train_batch_size // by) for by in (2, 4))
        ),
    }
    if args.task_type == RANKING and not args.in_batch_negatives:
        ranges["ltr_loss_fn"] = _with(args.ltr_loss_fn, "softmax", "lambdarank", "pairwise")
    if args.ftr_ext == "bert" and schema.text:
        return ranges | {"lr_bert": _around(args.lr_bert, 5), "use_bert_dropout": ["False", "True"]}
    ranges |= {"dropout": Interval(0.0, max(0.7, args.dropout)), "weight_decay": Interval(0.001, 3.0)}
    if args.init_from:  # The earlier model has settled the layers.
        return ranges
    ranges["num_hidden"] = _with(args.num_hidden, "0", "64", "256", "128+64")
    if uses_lexical(args, schema) and not (args.we_file or args.in_batch_negatives):
        ranges["emb_sim_func"] = _with(args.emb_sim_func, "lexical", "inner+lexical", "maxsim+knrm+lexical")
    elif schema.text and args.ftr_ext == "cnn":
        ranges["num_filters"] = _with(args.num_filters, "32", "100", "300")
    return ranges


def _around(value: float, factor: float) -> Range:
    return Interval(value / factor, value * factor) if value else ["0.0"]


def _with(*choices: Any) -> Range:
    return list(dict.fromkeys(map(as_choice, choices)))


def _distribution(allowed: Range) -> distributions.BaseDistribution:
    if not isinstance(allowed, Interval):
        return distributions.CategoricalDistribution(allowed)
    low, high = allowed
    is_wide = 0 < 10 * low <= high * (1 + 1e-9)  # Then each order of magnitude gets the same attention.
    if isinstance(low, int):
        return distributions.IntDistribution(low, int(high), log=is_wide)
    return distributions.FloatDistribution(low, high, log=is_wide)


def _rounded(chosen: Any, allowed: Range) -> Any:
    """Three digits are enough for a command that people copy."""
    if not (isinstance(chosen, float) and isinstance(allowed, Interval)):
        return chosen
    return short if allowed.low <= (short := float(f"{chosen:.3g}")) <= allowed.high else chosen
