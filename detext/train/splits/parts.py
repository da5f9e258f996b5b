"""Makes a data set of its own of some of another's lists."""

import dataclasses
import tempfile

import numpy as np

from detext.args.composites import DataArgs
from detext.ingest.inputs.input import Input
from detext.ingest.records.data_counts import DataCounts
from detext.ingest.records.tabulating import examples_of
from detext.ingest.shards import write_shards
from detext.pipeline.opening import open_source
from detext.pipeline.source import Source
from detext.pipeline.table_source import TableSource


def held_part(source: Source, is_chosen: np.ndarray, args: DataArgs, scratch: str) -> Source:
    """Returns the lists for which `is_chosen` [L] holds, with negatives if they have only positives."""
    part, schema = source.part(is_chosen), source.counts.schema
    origin = f"the share held out of {source.origin}"
    if isinstance(part, TableSource):
        lists = part.whole()
        counts = DataCounts(schema)
        counts.add_lists(lists)
        if not counts.has_only_positives:
            return TableSource(origin=origin, count=len(lists), counts=counts, lists=lists)
        records = examples_of(lists, schema)
    else:
        records = part.records()  # type: ignore[attr-defined]
    shards = write_shards(records, tempfile.mkdtemp(dir=scratch))
    flags = args.replace(input_format="tfrecord", max_bad_rows=0, corpus_file="", queries_file="")
    written = open_source(
        Input(flags, shards), schema.as_stored(), scratch, not isinstance(part, TableSource)
    )
    return dataclasses.replace(written, origin=origin)
