"""The table of commands. Each command imports slow modules only after its flags have been checked."""

from collections.abc import Callable
from typing import Any, NamedTuple

from detext.args import DetextArg
from detext.args.argv import parse_argv, refuse_unknown
from detext.args.flag import flags_of
from detext.args.tune_args import TuneArgs
from detext.cli import arguments, data_commands, export_command, model_commands, serve_command


class Command(NamedTuple):
    """A subcommand of `detext`: the dataclass of its flags, and the function that runs it."""

    arguments: type
    run: Callable[[Any], None]
    positional: str = ""  # The flag that takes the words before the first flag.
    common: tuple[str, ...] = ()  # The flags that most people need, with which the help starts.

    def parse(self, argv: list[str]) -> Any:
        """Returns the command's checked arguments, and refuses unknown flags."""
        if issubclass(self.arguments, DetextArg):
            return self.arguments.__from_argv__(argv, error_on_unknown=True)
        if self.positional and argv and not argv[0].startswith(("--", "@")):
            argv = [f"--{self.positional}", *argv]
        given = parse_argv(self.arguments, argv)
        refuse_unknown(given, flags_of(self.arguments))
        return self.arguments(**given)


_COMMON = (
    *("train_file", "out_dir", "dev_file", "test_file", "corpus_file"),
    *("label_column_name", "column_roles", "ftr_ext", "bert_hub_url", "num_epochs"),
)
COMMANDS = {
    "train": Command(DetextArg, model_commands.train, common=_COMMON),
    "tune": Command(
        TuneArgs, model_commands.tune, common=(*_COMMON[:5], "max_minutes", "num_trials", "ranges")
    ),
    "evaluate": Command(arguments.EvaluateArgs, model_commands.evaluate),
    "predict": Command(arguments.PredictArgs, model_commands.predict),
    "embed": Command(arguments.EmbedArgs, model_commands.embed),
    "export": Command(arguments.ExportArgs, export_command.export),
    "serve": Command(arguments.ServeArgs, serve_command.serve),
    "report": Command(arguments.ReportArgs, model_commands.report, "run_dirs"),
    "inspect": Command(arguments.InspectArgs, data_commands.inspect, "input_file"),
    "convert": Command(arguments.ConvertArgs, data_commands.convert, "input_file"),
}
