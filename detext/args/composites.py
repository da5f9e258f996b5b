"""Unions of flag groups, for the parts of the program that need more than one group."""

import codecs
import dataclasses
from typing import Any, TypeVar

from detext.args import groups
from detext.args.column_roles import parse_column_roles
from detext.args.label_map import parse_label_map
from detext.errors import DetextError

Self = TypeVar("Self", bound="DataArgs")

_SIZES_OF = {
    "nums_dense_ftrs": "dense_ftrs_column_names",
    "nums_sparse_ftrs": "sparse_ftrs_column_names",
    "nums_shallow_tower_sparse_ftrs": "shallow_tower_sparse_ftrs_column_names",
}


@dataclasses.dataclass(kw_only=True)
class DataArgs(groups.TeachingArgs, groups.ColumnArgs, groups.InputArgs):
    """The flags that say how files are read, and what role each column has."""

    def __post_init__(self) -> None:
        super().__post_init__()
        for sizes_flag, names_flag in _SIZES_OF.items():
            sizes, names = getattr(self, sizes_flag), getattr(self, names_flag)
            if sizes and names is not None and len(sizes) != len(names):
                raise DetextError(
                    f"--{sizes_flag} has {len(sizes)} values for the columns {names}. Give one each."
                )
        parse_label_map(self.label_map)
        parse_column_roles(self.column_roles)
        _check_encoding(self.encoding)

    @property
    def has_teacher(self) -> bool:
        return bool(self.teacher or self.teacher_score_column_name)

    def replace(self: Self, /, **changes: Any) -> Self:
        """Returns a checked copy with these flags changed."""
        # The changes come last, so that one under a flag's older name wins too.
        kept = {field.name: getattr(self, field.name) for field in dataclasses.fields(self) if field.init}
        return type(self)(**kept | changes)


@dataclasses.dataclass(kw_only=True)
class NetworkArgs(groups.ScorerArgs, groups.EncoderArgs, groups.VocabularyArgs):
    """The flags that shape the tokenizer and the layers."""


# A dataclass lists the fields of its last base first, so these are in the reverse order of --help.
@dataclasses.dataclass(kw_only=True)
class AllArgs(
    groups.ClusterArgs,
    groups.ScheduleArgs,
    groups.OptimizerArgs,
    DataArgs,
    groups.TeachingArgs,
    groups.ObjectiveArgs,
    NetworkArgs,
    groups.ScorerArgs,
    groups.EncoderArgs,
    groups.VocabularyArgs,
    groups.ColumnArgs,
    groups.InputArgs,
    groups.RunArgs,
):
    """Every flag of a training run. `DetextArg` adds the checks across groups, and the command line."""


def _check_encoding(encoding: str) -> None:
    try:
        "".encode(encoding or "utf-8").decode(encoding or "utf-8")
        codecs.lookup(encoding or "utf-8")
    except (LookupError, ValueError):
        raise DetextError(f"--encoding {encoding} is unknown. Try cp1252, cp1251 or shift_jis.") from None
