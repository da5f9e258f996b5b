"""The protocol buffers that we read and write, by their field numbers.

ExampleListWithContext and PredictionLog belong to TensorFlow Serving, which is not a dependency.
Declaring tf.train.Example here too lets data be converted without the seconds and the memory that
importing TensorFlow takes.
"""

from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

# Each message's fields, with their numbers and types. "*" marks a repeated field, and "=" a map from strings.
_MESSAGES = {
    "BytesList": {"value": (1, "*bytes")},
    "FloatList": {"value": (1, "*float")},
    "Int64List": {"value": (1, "*int64")},
    "Feature": {
        "bytes_list": (1, "BytesList"),
        "float_list": (2, "FloatList"),
        "int64_list": (3, "Int64List"),
    },
    "Features": {"feature": (1, "=Feature")},
    "Example": {"features": (1, "Features")},
    "ExampleListWithContext": {"examples": (1, "*Example"), "context": (2, "Example")},
    "ModelSpec": {"signature_name": (3, "string")},
    "PredictRequest": {"model_spec": (1, "ModelSpec"), "inputs": (2, "=bytes")},  # Serialized TensorProtos.
    "PredictLog": {"request": (1, "PredictRequest")},
    "PredictionLog": {"predict_log": (6, "PredictLog")},
}
_Field = descriptor_pb2.FieldDescriptorProto


def _declare(message: Any, fields: dict[str, tuple[int, str]]) -> None:
    for name, (number, kind) in fields.items():
        label = _Field.LABEL_REPEATED if kind[0] in "*=" else _Field.LABEL_OPTIONAL
        field = message.field.add(name=name, number=number, label=label)
        if kind[0] == "=":
            entry = message.nested_type.add(name=f"{name.title()}Entry", options={"map_entry": True})
            _declare(entry, {"key": (1, "string"), "value": (2, kind[1:])})
            field.type, field.type_name = _Field.TYPE_MESSAGE, f".{message.name}.{entry.name}"
        elif (kind := kind.lstrip("*")) in _MESSAGES:
            field.type, field.type_name = _Field.TYPE_MESSAGE, f".{kind}"
        else:
            field.type = getattr(_Field, f"TYPE_{kind.upper()}")


def _classes(*names: str) -> list[Any]:
    file = descriptor_pb2.FileDescriptorProto(name="detext.proto", syntax="proto3")
    for name, fields in _MESSAGES.items():
        _declare(file.message_type.add(name=name), fields)
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return [message_factory.GetMessageClass(pool.FindMessageTypeByName(name)) for name in names]


Example, ExampleListWithContext, PredictionLog = _classes(
    "Example", "ExampleListWithContext", "PredictionLog"
)
