"""The rule for --output_file: it may replace only an empty file, or an earlier output of the same kind."""

import os
from collections.abc import Callable, Iterable

from detext import storage
from detext.errors import DetextError
from detext.train.run_directory.directory import run_that_owns


def check_is_no_input(output_file: str, inputs: Iterable[str]) -> None:
    """Refuses an output that is one of the files which `inputs` name, by whatever path."""
    files = (file for paths in filter(None, inputs) for file in storage.expand(paths, "input_file"))
    if os.path.realpath(storage.admit(output_file)) in {os.path.realpath(file.path) for file in files}:
        raise DetextError(f"--output_file {output_file} is also an input. Name another file.")


def replaceable(output_file: str, kind: str, is_own: Callable[[str], bool]) -> str:
    """Returns the path to write to, unless that would destroy something.

    `is_own` tells whether the file at a path is an earlier output, and `kind` names such outputs in errors.
    """
    path = storage.admit(output_file)
    found = storage.stat(path)
    if found and found.is_stream:
        return path
    if found and found.is_folder:
        raise DetextError(f"--output_file {path} is a folder. Name a file.")
    target = os.path.realpath(path) if os.path.islink(path) else path  # A link stays, as with a shell's >.
    if run := run_that_owns(target):
        raise DetextError(f"--output_file {path} is one of the files of the run in {run}. Name another file.")
    if found and found.size and not is_own(path):
        raise DetextError(
            f"--output_file {path} exists, and holds something other than {kind}. "
            "Nothing was touched. Name another file, or remove that one."
        )
    return target
