"""Opens data the way a run does, without training on it."""

import os

import pytest

from detext import DetextArg, DetextError
from detext.ingest.inputs.input import Input
from detext.ingest.lists.assembly import read_records
from detext.ingest.records import tabulating
from detext.ingest.roles.inference import find_roles
from detext.pipeline.opening import open_source


def lists(count, start=0):
    """Ranking records. A record's weight is its number plus one, which tells it apart in a batch."""
    return [
        {
            "query": f"query {number}",
            "doc_title": [f"good {number}", "bad"],
            "dense_features": [[1.5, float(number)], [0.0, -2.0]],
            "label": [1.0, 0.0],
            "weight": number + 1.0,
        }
        for number in range(start, start + count)
    ]


def args_of(data, **flags):
    return DetextArg(train_file=data, out_dir="unused", **flags)


def input_of(data, **flags):
    args = args_of(data, **flags)
    return Input.of(args.train_file, "train_file", args)


def roles_of(path, **flags):
    return find_roles(input_of(path, **flags))[:3]


def records_of(data, **flags):
    args, schema, _ = roles_of(data, **flags)
    return list(read_records(input_of(data, **flags).read_as(args), schema))


def schema_of(path, **flags):
    return roles_of(path, **flags)[1]


def source_of(path, cache, schema=None, as_stream=False, **flags):
    os.makedirs(cache, exist_ok=True)
    data = input_of(path, **flags)
    if schema is None:
        args, schema, *_ = find_roles(data)
        data = data.read_as(args)
    return open_source(data, schema, str(cache), as_stream)


def batch_of(source):
    """The whole source as one batch of lists."""
    [(_, batch)] = source.batches(100_000)
    return batch


def records_in(source):
    return list(tabulating.records_of(source.first(10**9), source.counts.schema))


def numbers_in(batches):
    """The numbers of the `lists` in batches."""
    return [int(weight) - 1 for batch in batches for weight in batch.of_lists["weight"]]


def refusal(action, *arguments, **options):
    with pytest.raises(DetextError) as caught:
        action(*arguments, **options)
    return str(caught.value)
