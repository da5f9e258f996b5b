"""Writes the cross-encoder as the stock runtimes take it.

    python export_onnx.py FOLDER

FOLDER gets the Hugging Face files, float32.onnx and optimized.onnx, each of those two in int8, and
the last once more for infinity-emb.
Run it in infinity-emb's environment: the optimizer fuses the graph of transformers 4, but not that of 5.
"""

import sys
from pathlib import Path

import torch

CROSS = "cross-encoder/ms-marco-MiniLM-L6-v2"
_INPUTS = ["input_ids", "attention_mask", "token_type_ids"]


def exported(folder: Path) -> Path:
    """Returns the plain ONNX file, which it writes with the model's own files if need be."""
    from transformers import AutoModelForSequenceClassification, AutoTokenizer

    path = folder / "float32.onnx"
    if not path.exists():
        tokenizer = AutoTokenizer.from_pretrained(CROSS)
        model = AutoModelForSequenceClassification.from_pretrained(CROSS, attn_implementation="eager").eval()
        tokenizer.save_pretrained(folder)
        model.save_pretrained(folder)
        example = tokenizer(["a", "b c"], ["d", "e"], padding=True, return_tensors="pt")
        torch.onnx.export(
            model,
            tuple(example[name] for name in _INPUTS),
            path,
            input_names=_INPUTS,
            output_names=["logits"],
            dynamic_axes={name: {0: "batch", 1: "length"} for name in _INPUTS} | {"logits": {0: "batch"}},
            opset_version=17,
            dynamo=False,
        )
    return path


def optimized(source: Path) -> Path:
    """Runs ONNX Runtime's transformer optimizer, which does not fail on a graph that it cannot fuse."""
    from onnxruntime.transformers.optimizer import optimize_model

    model, path = optimize_model(str(source), model_type="bert"), source.with_stem("optimized")
    if not model.get_fused_operator_statistics()["Attention"]:
        sys.exit("The optimizer fused no attention, so the peer would not be at its best.")
    model.save_model_to_file(str(path))
    return path


def quantized(source: Path) -> Path:
    """Returns the file after `quantize_dynamic`."""
    from onnx import TensorProto
    from onnxruntime.quantization import quantize_dynamic

    path = source.with_stem(f"{source.stem}_quantized")
    if not path.exists():
        # ONNX cannot infer the types that the fused operators give.
        quantize_dynamic(source, path, extra_options={"DefaultTensorType": TensorProto.FLOAT})
    return path


def finding_token_types(source: Path) -> None:
    """Writes a copy that finds the token types itself, by counting the separators before each token.

    infinity-emb's ONNX engine passes none, so it would score as if the document were part of the query.
    """
    import onnx
    from onnx.helper import make_node
    from transformers import AutoTokenizer

    model, separator = onnx.load(source), AutoTokenizer.from_pretrained(source.parent).sep_token_id
    numbers = {"separator": separator, "token_axis": 1, "type_count": 2}
    nodes = [
        *(make_node("Constant", [], [name], value_int=value) for name, value in numbers.items()),
        make_node("Equal", ["input_ids", "separator"], ["is_separator"]),
        make_node("Cast", ["is_separator"], ["separators"], to=onnx.TensorProto.INT64),
        make_node("CumSum", ["separators", "token_axis"], ["separators_before"], exclusive=1),
        make_node("Mod", ["separators_before", "type_count"], ["token_type_ids"]),
    ]
    for place, node in enumerate(nodes):
        model.graph.node.insert(place, node)
    del model.graph.input[_INPUTS.index("token_type_ids")]
    onnx.save(model, source.with_stem("for_infinity"))


if __name__ == "__main__":
    plain = exported(Path(sys.argv[1]))
    quantized(plain)
    finding_token_types(quantized(optimized(plain)))
