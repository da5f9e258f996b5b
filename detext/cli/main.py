"""Picks the command, and turns errors into messages and exit statuses."""

import signal
import sys
from collections.abc import Sequence

from detext.cli.commands import COMMANDS
from detext.cli.help import command_help, overview
from detext.console import printable
from detext.errors import DetextError, Interrupted, suggest
from detext.runtime import own_process
from detext.version import VERSION

_HELP = {"-h", "--help", "--helpfull", "--helpshort"}


def main(argv: Sequence[str] | None = None) -> None:
    """Runs the `detext` command. `argv` starts with the subcommand's name."""
    if argv is None:
        own_process()
    try:
        _dispatch(list(sys.argv[1:] if argv is None else argv))
    except DetextError as error:
        _exit(f"error: {error}", error.exit_status)
    except Interrupted as error:
        _exit(str(error), error.exit_status)
    except KeyboardInterrupt:
        _exit("Interrupted.", 128 + signal.SIGINT)


def train_main() -> None:
    """Runs the `detext-train` command."""
    own_process()
    main(["train", *sys.argv[1:]])


def _dispatch(argv: list[str]) -> None:
    name, *flags = argv or ["--help"]
    if "--version" in argv:
        print(f"detext {VERSION}")
    elif name in _HELP or name == "help":
        print(overview(COMMANDS))
    elif name not in COMMANDS:
        raise DetextError(
            f"Unknown command {name!r}.{suggest(name, COMMANDS)} The commands: {', '.join(COMMANDS)}."
        )
    elif _HELP.intersection(flags):
        print(command_help(name, COMMANDS[name]))
    else:
        COMMANDS[name].run(COMMANDS[name].parse(flags))


def _exit(message: str, status: int) -> None:
    print(printable(message), file=sys.stderr)
    sys.exit(status)
