"""Warm-up requests, which TensorFlow Serving replays on loading so that no user's request is the first."""

from typing import Any

import tensorflow as tf

from detext.args.column_roles import DATE
from detext.ingest.formats import tfrecord
from detext.ingest.formats.examples import Serializer
from detext.ingest.formats.protos import PredictionLog
from detext.ingest.formats.row import Row
from detext.ingest.records.reader import RecordReader
from detext.spec.schema import Schema

FILE = "assets.extra/tf_serving_warmup_requests"

_TEXT = b"2020-01-01"  # Every input that takes strings takes this one.


def requests(signatures: dict[str, Any], schema: Schema) -> bytes:
    """Returns the warm-up file's content: for each signature, a request with one list of one document."""
    records = []
    for name, function in signatures.items():
        log = PredictionLog()
        log.predict_log.request.model_spec.signature_name = name
        for spec in function.structured_input_signature[0]:
            value = _example(schema) if name == "serving_examples" else _value(spec)
            shape = [size or 1 for size in spec.shape]
            proto = tf.make_tensor_proto(tf.fill(shape, tf.constant(value, spec.dtype)))
            log.predict_log.request.inputs[spec.name] = proto.SerializeToString()
        records.append(tfrecord.framed(log.SerializeToString(deterministic=True)))
    return b"".join(records)


def _value(spec: tf.TensorSpec) -> Any:
    """Returns the value that fills an input. Sparse indices are 0, so that they are in range."""
    if spec.dtype == tf.string:
        return _TEXT
    return 0 if spec.name.rstrip("_").endswith("_indices") else 1


def _example(schema: Schema) -> bytes:
    """Returns a serialized Example of one document, for the `serving_examples` signature."""
    values: dict[str, Any] = {name: [_TEXT] for name in schema.list_strings + schema.doc_strings}
    values |= {name: [1.0] * width for name, width in schema.dense.items()}
    values |= {name: [_TEXT] for name in schema.of_kinds(DATE)}
    values |= {schema.label: [0.0], schema.task_id: schema.task_ids[:1]}
    return Serializer()(RecordReader(schema, labelled=False).read(Row(values, "the warm-up request")).columns)
