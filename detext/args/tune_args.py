"""The arguments of `detext tune`: those of training, a budget, and the values to try."""

import dataclasses
from typing import Any, NamedTuple

from detext.args import groups
from detext.args.detext_arg import DetextArg
from detext.args.flag import Flag, flag, flags_of
from detext.errors import DetextError, suggest

# These say what the data is or how it is measured, so trials that differed in them could not be compared.
_NOT_TUNED = (
    *(name for group in (groups.RunArgs, groups.InputArgs, groups.ColumnArgs) for name in flags_of(group)),
    *flags_of(groups.ClusterArgs),
    *("pmetric", "all_metrics", "num_eval_steps", "propensity_file", "min_propensity"),
    *("teacher", "in_batch_negatives"),
)


class Interval(NamedTuple):
    """The numbers from `low` to `high`: whole ones, if those are."""

    low: float
    high: float


Range = Interval | list[str]  # Choices are as they are typed, with + between the items of a list.


@dataclasses.dataclass(kw_only=True)
class TuneArgs(DetextArg):
    """Search"""

    num_trials: int = flag(None, "Stop after this many trials, counting those of earlier commands.", low=1)
    max_minutes: float = flag(
        None, "Stop once the trials have taken this long. The winner comes on top.", low=0
    )
    ranges: list[str] = flag(
        [],
        "What to try, as in learning_rate=0.001:0.01 ltr_loss_fn=softmax,hinge num_hidden=0,64,128+64. "
        "Default: by model.",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.num_trials is None and self.max_minutes is None:
            raise DetextError("detext tune needs a budget. Give --num_trials or --max_minutes.")
        ranges = parse_ranges(self.ranges)
        if "random_seed" in ranges and self.num_folds:
            raise DetextError(
                "--ranges: here random_seed picks the lists that trials are measured on. Remove it."
            )

    def training(self) -> DetextArg:
        """Returns the flags of the first trial. A search resumes by itself, and trains its winner anew."""
        named = [name for name in flags_of(DetextArg) if self.is_named(name) and name != "resume_training"]
        return DetextArg(**{name: getattr(self, name) for name in named})


def parse_ranges(items: list[str]) -> dict[str, Range]:
    """Reads --ranges, which its commas have split: an item without = is a further choice of the last flag."""
    typed: dict[str, list[str]] = {}
    for item in items:
        name, equals, value = item.partition("=")
        if equals and name in typed:
            raise DetextError(f"--ranges names {name} twice. Give its choices once, with commas between.")
        if equals:
            typed[name] = [value]
        elif typed:
            typed[next(reversed(typed))].append(item)
        else:
            raise DetextError(f"--ranges: {item!r} is no range. Write NAME=LOW:HIGH or NAME=ONE,OTHER.")
    return {name: _range(_tunable(name), values) for name, values in typed.items()}


def value_of(name: str, chosen: Any) -> Any:
    """Returns a flag's checked value, given a number or a choice of its range."""
    declared = flags_of(DetextArg)[name]
    return declared.parse(str(chosen).replace("+", ",") if declared.is_list else chosen)


def as_choice(value: Any) -> str:
    """Undoes `value_of`."""
    return "+".join(map(str, value)) if isinstance(value, list) else str(value)


def _tunable(name: str) -> Flag:
    known = flags_of(DetextArg)
    if name not in known:
        raise DetextError(f"--ranges: {name!r} is no flag.{suggest(name, known)}")
    if name in _NOT_TUNED:
        raise DetextError(
            f"--ranges: --{name} says what the data is or how it is measured, and trials must agree in that. "
            "Run a search for each of its values."
        )
    return known[name]


def _range(declared: Flag, values: list[str]) -> Range:
    name, ends = declared.name, values[0].split(":")
    try:
        if declared.kind not in (int, float) or len(values) > 1 or len(ends) != 2:
            return list(dict.fromkeys(as_choice(value_of(name, value)) for value in values))
        low, high = (dataclasses.replace(declared, is_list=False).parse(end) for end in ends)
    except DetextError as error:
        raise DetextError(f"--ranges: {error}") from error
    if None in (low, high) or low >= high:
        raise DetextError(f"--ranges: {name}={values[0]} must go from a lower number to a higher one.")
    return Interval(low, high)
