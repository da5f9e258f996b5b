"""Opens the data that a trained model is asked to score."""

import os
from collections.abc import Collection, Mapping
from typing import Any, cast

from detext.args import coercion
from detext.args.argv import refuse_unknown
from detext.args.composites import DataArgs
from detext.args.flag import Flag, InMemory, flags_of
from detext.args.groups import InputArgs
from detext.errors import DetextError
from detext.ingest.inputs.input import Input

_DATA = Flag(
    "input_file", str, False, None, "Give a table, a list of dicts, or a path.", many=True, required=True
)


def model_input(
    data: Any, trained: DataArgs, flags: Mapping[str, Any], more_columns: Collection[str] = ()
) -> Input:
    """Opens a path or a table, with the column roles that the model was `trained` with.

    The `flags` say how to read it. Only --label_map carries over from training.
    `more_columns` names the columns of a first pass, which the formats must look for too.
    """
    refuse_unknown(flags, flags_of(InputArgs))
    defaults = vars(InputArgs(label_map=trained.label_map))
    others = {"feature_names": sorted(more_columns)} if more_columns else {}
    args = trained.replace(**(defaults | dict(flags)), **others)
    return Input.of(_source(data), "input_file", args)


def _source(data: Any) -> str:
    """Returns the paths as one text, or the table as an `InMemory`."""
    is_paths = isinstance(data, list | tuple) and data and not InMemory.fits(data)
    if is_paths or isinstance(data, (str, os.PathLike, *coercion.BYTES)):
        return cast(str, _DATA.parse(data))
    if isinstance(data, Mapping) or not (InMemory.fits(data) or coercion.is_iterable(data)):
        raise DetextError(f"The data is a {type(data).__name__}. Give a table, a list of dicts, or a path.")
    return InMemory.of(data, "data")
