"""All the arguments of a training run."""

import dataclasses
import shlex
from collections.abc import Iterable
from typing import Any, TypeVar

from detext.args import coercion, legacy
from detext.args.argv import parse_argv, refuse_unknown, to_argv
from detext.args.composites import AllArgs
from detext.args.flag import Flag, flags_of
from detext.args.groups import ENCODER_FLAGS
from detext.args.rules import check_together
from detext.console import log
from detext.errors import DetextError

Self = TypeVar("Self", bound="DetextArg")


class _TakesLegacyNames(type):
    """A metaclass that lets the constructor take DeText's older flag names, and refuse unknown ones.

    A misspelt name gets the same error as on the command line.
    """

    def __call__(cls, /, *unnamed: Any, **given: Any) -> Any:
        if unnamed:
            raise DetextError(
                'DetextArg takes flags by name, as in DetextArg(train_file="a.csv", out_dir="run").'
            )
        given = legacy.translate({name: coercion.rereadable(value) for name, value in given.items()})
        refuse_unknown(given, flags_of(cls))
        named = {name for name, value in given.items() if value is not None}
        args = super().__call__(**given)
        args._named = set() if len(given) == len(flags_of(cls)) else named  # A copy passes every flag.
        return args


@dataclasses.dataclass(kw_only=True)
class DetextArg(AllArgs, metaclass=_TakesLegacyNames):
    """The flags of `detext-train`, as keyword arguments. Only `train_file` and `out_dir` are required.

    A flag whose default depends on the data or on other flags is None here. The run's `hparams`
    file holds the value that it took.
    """

    __slots__ = ("_named",)  # A slot, so that vars() gives only flags.

    def __post_init__(self) -> None:
        self._named: set[str] = set()
        super().__post_init__()
        check_together(self)

    def replace(self: Self, /, **changes: Any) -> Self:
        """Returns a checked copy with these flags changed."""
        copy = super().replace(**changes)
        copy._named = {name for name in (*self._named, *changes) if getattr(copy, name, None) is not None}
        return copy

    def is_named(self, name: str) -> bool:
        """Whether the flag was given, even if with its default value."""
        return name in self._named or self.is_given(name)

    @classmethod
    def __from_argv__(cls, argv: Iterable[Any], error_on_unknown: bool = False) -> "DetextArg":
        """Reads a command line without its program name. Other programs' flags get a warning."""
        is_strict = Flag("error_on_unknown", bool, False, False, "").parse(error_on_unknown)
        given = legacy.translate(parse_argv(cls, coercion.words(argv)))
        unknown = [] if is_strict else [name for name in given if name not in flags_of(cls)]
        for name in unknown:
            log.warning(f"--{name} is not a flag of DeText, and is passed over.")
            del given[name]
        return cls(**given)

    def __to_argv__(self) -> list[str]:
        # Under --init_from, a flag that is left out takes the earlier model's value and not its default.
        # And --ftr_ext cnn names the encoder, though it is the default.
        return to_argv(self, self._named if self.init_from else self._named.intersection(ENCODER_FLAGS))

    def command(self) -> str:
        """Returns the shell command that starts this run."""
        return shlex.join(["detext-train", *self.__to_argv__()])
