from pathlib import Path

from tensorflow.core.protobuf.saved_model_pb2 import SavedModel


def meta_graph(export_dir):
    [graph] = SavedModel.FromString(Path(export_dir, "saved_model.pb").read_bytes()).meta_graphs
    return graph


def signature_def(export_dir):
    """`serving_default` as a server in any language reads it."""
    return meta_graph(export_dir).signature_def["serving_default"]
