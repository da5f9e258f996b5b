"""The files of an ONNX export."""

from detext.export.onnx import deep, scorer
from detext.export.onnx.characters import graph_characters
from detext.export.onnx.graph import Graph
from detext.export.onnx.int8 import Product
from detext.export.onnx.layers import Layer
from detext.model.deep import Deep
from detext.model.scorer import Scorer
from detext.spec import model_json, onnx_folder
from detext.spec.onnx_folder import ENCODER, IDS, SCORER, Settings


def deep_layers(trained: Scorer) -> Deep | None:
    """Returns the layers that encode texts and ids; None if there are none, or if they add nothing."""
    return trained.model.deep if scorer.has_network(trained.blend) else None


def onnx_files(trained: Scorer, int8: Product | None = None) -> dict[str, bytes]:
    """Returns the files by name. With `int8`, the tables and a transformer's products are in 8 bits."""
    spec, layers, stored = trained.spec, deep_layers(trained), trained.weights()
    graphs: list[Graph] = []

    def new_graph(name: str) -> Layer:
        graphs.append(Graph(name))
        return Layer(graphs[-1], stored, int8)

    token_width = (
        deep.encode_texts(new_graph(ENCODER) / "deep", spec, layers) if layers and layers.encoder else 0
    )
    if layers and layers.ids:
        deep.encode_ids(new_graph(IDS) / "deep")
    scorer.score(new_graph(SCORER), spec, layers, token_width)
    examination = trained.examination()
    settings = Settings(
        graphs=[graph.name for graph in graphs],
        quantize="int8" if int8 else "",
        # Vectors in float32 are the trained model's own, and either kind of export takes the other's.
        fingerprint=trained.fingerprint() + (f"-{int8.__name__}" if int8 else ""),
        examination=None if examination is None or examination.curve is None else examination.curve.tolist(),
        characters=graph_characters(),
    )
    files = {name: content for graph in graphs for name, content in graph.files().items()}
    return files | {onnx_folder.MODEL: model_json.encode(spec), onnx_folder.SETTINGS: settings.encode()}
