"""What a format needs from the run that reads it: the columns to look for, and what to do with a bad row."""

import dataclasses
import enum
from collections import Counter
from collections.abc import Iterable
from typing import Any

from detext.args.composites import DataArgs
from detext.console import log
from detext.errors import DetextError, brief
from detext.ingest import names

_ERRORS_SHOWN = 5


class Purpose(enum.Enum):
    """What an input is read for. That decides what becomes of a row whose key a joined file lacks."""

    TRAIN, EVALUATE, PREDICT = range(3)


@dataclasses.dataclass
class ReadContext:
    """The state of one pass over an input: its flags, the bad rows so far, and the warnings given."""

    args: DataArgs
    takes_all: bool = True  # Otherwise a format may leave out the columns that no flag names.
    warned: set[str] = dataclasses.field(default_factory=set)  # Warnings given in any pass over this input.
    purpose: Purpose = Purpose.TRAIN
    has_comment_keys: bool | None = None  # Whether SVMlight comments start with keys; None until needed.
    bad_rows: int = 0
    errors: list[str] = dataclasses.field(default_factory=list)

    def __post_init__(self) -> None:
        self._wanted = {names.fold(name): name for name in names.named_by(self.args)}
        # The column price.net is a field of the stored column price.
        self._objects = {name[:at] for name in self._wanted for at, mark in enumerate(name) if mark == "."}

    @property
    def keeps_unknown(self) -> bool:
        """Whether a row with an unknown key stays. There is nothing to learn from one, but it has a rank."""
        return self.purpose is not Purpose.TRAIN

    def new_pass(self) -> "ReadContext":
        """Returns the context of another pass, whose bad rows do not count in this one."""
        return dataclasses.replace(self, bad_rows=0, errors=[])

    def spelled(self, header: Iterable[str]) -> list[str]:
        """Returns a header's names, respelled as in the flags where they differ only in case and spacing."""
        header = [name.strip() for name in header]
        wanted, present = (self._wanted.get(names.fold(name), name) for name in header), set(header)
        return [name if theirs in present else theirs for name, theirs in zip(header, wanted, strict=True)]

    def checked_names(self, header: Iterable[Any], origin: str) -> list[str]:
        """Returns the same, and refuses two that are then equal."""
        spelled = self.spelled(map(str, header))
        for name, count in Counter(filter(None, spelled)).items():
            if count > 1:
                raise DetextError(f"{origin} has the column {brief(name)} twice. Rename one.")
        return spelled

    def knows(self, name: str) -> bool:
        """Whether a flag names the column, or its name is a conventional one."""
        return names.fold(name) in self._wanted or names.is_usual(name)

    def needs(self, name: str) -> bool:
        """Whether a format must read the column in this pass."""
        stems = (name, name.rpartition("_")[0])  # A sparse column is stored as NAME_values and so on.
        return (
            self.takes_all
            or names.fold(name) in self._objects
            or names.is_label(name)
            or names.is_of_log(name)
            or names.side_of(name) is not None
            or any(names.fold(stem) in self._wanted for stem in stems)
        )

    def reject(self, error: DetextError, rows: int = 1) -> None:
        """Counts `rows` bad rows, and raises `error` unless --max_bad_rows allows that many."""
        self.bad_rows += rows
        if self.bad_rows > self.args.max_bad_rows:
            if self.args.max_bad_rows:
                raise DetextError(f"{error} That is more than --max_bad_rows {self.args.max_bad_rows}.")
            raise error from None
        if len(self.errors) < _ERRORS_SHOWN:
            self.errors.append(str(error))

    def warn(self, message: str) -> None:
        """Logs a warning, once for each input."""
        if message not in self.warned:
            self.warned.add(message)
            log.warning(message)

    def report(self, origin: str) -> None:
        """Warns of the bad rows that were left out, if any, and shows the first errors."""
        if self.bad_rows:
            heading = f"{origin}: {self.bad_rows:,} bad rows are left out, as --max_bad_rows allows."
            self.warn("\n  ".join([f"{heading} The first:", *self.errors]))
