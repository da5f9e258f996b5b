"""The entry point under the name that LinkedIn's DeText gave it: `python -m detext.run_detext`."""

import importlib
import sys
import types
from collections.abc import Iterable, Mapping
from typing import Any

from detext.args import DetextArg, coercion
from detext.cli.main import main as command
from detext.console import printable
from detext.errors import DetextError, brief
from detext.inference import forks
from detext.runtime import hide_unneeded_packages, own_process
from detext.train import run
from detext.train.run_directory.result import RunResult

__all__ = ["DetextArg", "main", "run_detext"]


def run_detext(args: DetextArg | Mapping[str, Any]) -> RunResult:
    """Trains, picks the best model on dev, exports it and scores it on test. A dict gives flags by name."""
    if isinstance(args, Mapping):
        args = DetextArg(**{str(coercion.scalar(name)): value for name, value in args.items()})
    if not isinstance(args, DetextArg):
        raise DetextError(
            f"run_detext takes a DetextArg or a dict of flags, not {brief(args)}. "
            "DetextArg.__from_argv__ reads a command line."
        )
    forks.refuse_if_forked()
    result = run.run_detext(args)
    forks.note_running()
    return result


def main(argv: Iterable[Any] | None = None) -> None:
    """Trains from a command line. `argv[0]` is the program's name. A mistake exits with status 2."""
    try:
        words = coercion.words(sys.argv if argv is None else argv)
    except DetextError as error:
        print(printable(f"error: {error}"), file=sys.stderr)
        sys.exit(error.exit_status)
    lacks_name = words and words[0].startswith(("--", "@"))  # The first flag must not be lost.
    command(["train", *(words if lacks_name else words[1:])])


class _CallableModule(types.ModuleType):
    """Makes this module callable, since `from detext import run_detext` gives it and not the function."""

    def __call__(self, args: DetextArg | Mapping[str, Any]) -> RunResult:
        return run_detext(args)

    def __reduce__(self) -> tuple[Any, ...]:
        """Lets a process pool take it, as it would take the function."""
        return importlib.import_module, (self.__name__,)


if __name__ == "__main__":
    own_process()
    hide_unneeded_packages()
    main()
else:
    sys.modules[__name__].__class__ = _CallableModule
