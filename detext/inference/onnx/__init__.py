"""The ONNX back end, which needs no TensorFlow."""

import os

# Otherwise ONNX Runtime reports its use to Microsoft. It reads this once, as it starts.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
