"""The export format "onnx": the layers of `model` again, as ONNX graphs that start at ids and numbers."""
