"""The entry point under the name that LinkedIn's DeText gave it: `python -m detext.run_detext`."""

import sys
import types
from collections.abc import Sequence

from detext.args import DetextArg
from detext.cli.main import main as command
from detext.runtime import own_process
from detext.train.result import RunResult
from detext.train.run import run_detext

__all__ = ["DetextArg", "main", "run_detext"]


def main(argv: Sequence[str] | None = None) -> None:
    """Trains from a command line. `argv[0]` is the program's name. A mistake exits with status 2."""
    command(["train", *(sys.argv if argv is None else argv)[1:]])


class _CallableModule(types.ModuleType):
    """Makes this module callable, since `from detext import run_detext` gives it and not the function."""

    def __call__(self, args: DetextArg) -> RunResult:
        return run_detext(args)


if __name__ == "__main__":
    own_process()
    main()
else:
    sys.modules[__name__].__class__ = _CallableModule
