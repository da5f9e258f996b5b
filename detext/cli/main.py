"""Picks the command, and turns errors into messages and exit statuses."""

import signal
import sys
from collections.abc import Sequence

from detext import storage
from detext.cli.commands import COMMANDS
from detext.cli.help import command_help, overview
from detext.cluster.interrupts import Interrupts
from detext.console import STDERR, printable, say
from detext.errors import DetextError, Interrupted, suggest
from detext.runtime import check_is_full_install, hide_unneeded_packages, own_process
from detext.version import VERSION

_HELP = {"-h", "--help", "--helpfull", "--helpshort"}
# What a command may import before TensorFlow, which has this check of its own.
_ONLY_IN_FULL_INSTALL = {"jinja2", "optuna", "safetensors", "scipy"}


def main(argv: Sequence[str] | None = None) -> None:
    """Runs the `detext` command. `argv` starts with the subcommand's name."""
    if argv is None:
        own_process()
        hide_unneeded_packages()
    words = list(sys.argv[1:] if argv is None else argv)
    try:
        with Interrupts().handled():  # A signal unwinds the command, which removes its unfinished files.
            _dispatch(words)
    except DetextError as error:
        _exit(f"error: {error}", error.exit_status)
    except OSError as error:
        if not storage.is_lack_of_room(error):
            raise
        place = error.filename or "a file"
        _exit(f"error: Cannot write {place}: {error.strerror}. Make room, also in TMPDIR, and try again.", 2)
    except Interrupted as error:
        stopped = f"Stopped by {signal.Signals(error.signal_number).name}."
        stopped += " The same command continues the search." * (words[:1] == ["tune"])
        _exit(str(error) if words[:1] == ["train"] else stopped, error.exit_status)
    except KeyboardInterrupt:
        _exit("Interrupted.", 128 + signal.SIGINT)
    finally:
        STDERR.flush()  # A library's warning may be stuck in a broken pipe.


def train_main() -> None:
    """Runs the `detext-train` command."""
    own_process()
    hide_unneeded_packages()
    main(["train", *sys.argv[1:]])


def _dispatch(argv: list[str]) -> None:
    name, *flags = argv or ["--help"]
    if "--version" in argv:
        say(f"detext {VERSION}")
    elif name in _HELP or name == "help":
        say(overview(COMMANDS))
    elif name not in COMMANDS:
        raise DetextError(
            f"Unknown command {name!r}.{suggest(name, COMMANDS)} The commands: {', '.join(COMMANDS)}."
        )
    elif _HELP.intersection(flags):
        say(command_help(name, COMMANDS[name]))
    else:
        storage.remove_abandoned_scratch()
        try:
            COMMANDS[name].run(COMMANDS[name].parse(flags))
        except ModuleNotFoundError as error:
            if str(error.name).partition(".")[0] in _ONLY_IN_FULL_INSTALL:
                check_is_full_install()
            raise


def _exit(message: str, status: int) -> None:
    STDERR.write(printable(message) + "\n")
    sys.exit(status)
