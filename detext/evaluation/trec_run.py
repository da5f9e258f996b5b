"""Reads a TREC run as if a model had given its scores, so that it can be evaluated alike."""

import dataclasses
from collections.abc import Iterator

from detext.args.composites import DataArgs
from detext.errors import DetextError
from detext.inference.keyed_lists import KeyedLists, ScoredLists
from detext.ingest.inputs.collection import RUN_SCORE
from detext.ingest.inputs.input import Input
from detext.ingest.lists.assembly import read_chunks
from detext.ingest.roles.inference import find_roles
from detext.spec.schema import Schema


def read_run(qrels: str, args: DataArgs) -> tuple[Schema, Iterator[ScoredLists]]:
    """Returns the lists of `args.run_file`, with its scores and the labels in `qrels`, and their schema."""
    data = Input.of(qrels, "input_file", args.replace(dense_ftrs_column_names=[RUN_SCORE]))
    if not (data.parts and data.parts.qrels):
        raise DetextError(
            f"--run_file needs qrels in --input_file, and {data.origin} is not. Check the path."
        )
    data = dataclasses.replace(data, parts=dataclasses.replace(data.parts, corpus=[], queries=[]))
    args, schema, *_ = find_roles(data)
    schema = dataclasses.replace(schema, precise=[RUN_SCORE])
    stream = KeyedLists.of_each(read_chunks(data.read_as(args), schema))
    return schema, (ScoredLists(keyed, keyed.lists.column(RUN_SCORE)) for keyed in stream)
