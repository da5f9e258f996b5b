"""Typed arguments and their validation. Nothing here imports TensorFlow or NumPy."""

from detext.args.detext_arg import DetextArg

__all__ = ["DetextArg"]
