"""The ONNX back end, which needs no TensorFlow."""
