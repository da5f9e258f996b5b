"""Opens the data that a trained model is asked to score."""

import os
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from detext.args.argv import refuse_unknown
from detext.args.composites import DataArgs
from detext.args.flag import InMemory, flags_of
from detext.args.groups import InputArgs, RunArgs
from detext.errors import DetextError
from detext.ingest.inputs.input import Input


def model_input(
    data: Any, trained: DataArgs, reading: Mapping[str, Any], also_read: Collection[str] = ()
) -> Input:
    """Opens a path or a table, with the column roles that the model was `trained` with.

    The flags in `reading` say how to read it. Only --label_map carries over from training.
    `also_read` names the columns of a first pass, which the formats must look for too.
    """
    refuse_unknown(reading, flags_of(InputArgs))
    defaults = vars(InputArgs(label_map=trained.label_map))
    others = {"feature_names": sorted(also_read)} if also_read else {}
    args = trained.replace(**(defaults | dict(reading)), **others)
    is_path = isinstance(data, str | os.PathLike) or (
        isinstance(data, list) and data and not InMemory.fits(data)
    )
    if not is_path and (isinstance(data, Mapping) or not (isinstance(data, Iterable) or InMemory.fits(data))):
        raise DetextError(f"The data is a {type(data).__name__}. Give a table, a list of dicts, or a path.")
    source = flags_of(RunArgs)["train_file"].parse(data) if is_path else InMemory.of(data, "data")
    return Input.of(source, "input_file", args)
