"""Chooses the dtype of BERT's matrix products: float32 or bfloat16."""

from pathlib import Path

import tensorflow as tf

_CPU_FEATURES = {"avx512_bf16", "amx_bf16", "bf16"}
_FIRST_GPU = (8, 0)  # The lowest CUDA compute capability with native bfloat16.


def compute_type(precision: str) -> tf.DType:
    """Returns the dtype that `precision` asks for. "auto" is bfloat16 where the hardware has it."""
    uses_bfloat16 = precision == "bfloat16" or (precision == "auto" and has_bfloat16())
    return tf.bfloat16 if uses_bfloat16 else tf.float32


def has_bfloat16() -> bool:
    """Whether the devices in use multiply bfloat16 natively. Emulated, it is slower than float32."""
    if gpus := tf.config.get_visible_devices("GPU"):
        details = map(tf.config.experimental.get_device_details, gpus)
        return all(one.get("compute_capability", (0, 0)) >= _FIRST_GPU for one in details)
    description = Path("/proc/cpuinfo")
    return description.exists() and not _CPU_FEATURES.isdisjoint(description.read_text().split())
