"""Loads TensorFlow without its noise, and without changing the caller's process for good."""

import contextlib
import gc
import importlib
import importlib.util
import logging
import os
import pkgutil
import sys
import threading
from collections.abc import Iterator

from detext import cores, memory
from detext.errors import DetextError

# Held while stderr is muted, so that another thread's message waits and is not lost.
STDERR_LOCK = threading.RLock()

# Arrow, LightGBM and Keras take seconds to import these if they are installed, and no command needs them.
_UNNEEDED = ("matplotlib", "pandas", "sklearn")
_UNNEEDED_BY_TENSORFLOW = ("boto3", "botocore", "scipy")
_owns_process = False
_TF32_LOCK = threading.Lock()
_tf32_before: list[bool] = []  # The setting that each open `full_float32` block found, the oldest first.


class _Hider:
    """An import finder that makes the `_UNNEEDED` packages look absent."""

    def find_spec(self, name: str, *_: object) -> None:
        if name in _UNNEEDED:
            raise ModuleNotFoundError(f"No module named {name!r}", name=name)


def own_process() -> None:
    """Declares that nothing but DeText runs in this process, which allows some process-wide speed-ups."""
    global _owns_process
    _owns_process = True
    _fill_closed_streams()
    cores.limit_libraries()
    # Otherwise TensorFlow takes every GPU's whole memory.
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
    gc.set_threshold(50_000)  # Rows are many small objects, which the collector would scan in vain.


def hide_unneeded_packages() -> None:
    """Speeds up a process that only runs a command, in an environment that has other data tools too."""
    sys.meta_path.insert(0, _Hider())


def owns_process() -> bool:
    """Whether `own_process` has been called."""
    return _owns_process


@contextlib.contextmanager
def using_tensorflow(verbose: bool = False) -> Iterator[None]:
    """Imports TensorFlow, and silences its Python loggers within the block unless `verbose`.

    Float32 has its full precision there. Modules that need TensorFlow are imported inside this block: the
    import takes seconds, which `--help` and a misspelt flag should not wait for.
    """
    check_is_full_install()
    with contextlib.nullcontext() if verbose else _quiet_loggers():
        if "tensorflow" not in sys.modules:
            _import_tensorflow(verbose)
        backend = importlib.import_module("keras").backend.backend()
        if backend != "tensorflow":
            raise DetextError(f"Keras is loaded with its {backend} backend. Set KERAS_BACKEND=tensorflow.")
        with full_float32():
            yield


def check_is_full_install() -> None:
    """Refuses what the distribution detext-serve cannot do, for lack of the libraries that train."""
    if not (sys.modules.get("tensorflow") or importlib.util.find_spec("tensorflow")):
        raise DetextError(
            "This needs the full DeText, with TensorFlow. detext-serve only scores with the folder that "
            "`detext export --format onnx` writes. Name such a folder, or install the full package."
        )


def call_with_tensorflow(function: str, *arguments: object) -> object:
    """Imports "module:function" within `using_tensorflow`, and calls it there."""
    with using_tensorflow():
        return pkgutil.resolve_name(function)(*arguments)


@contextlib.contextmanager
def full_float32() -> Iterator[None]:
    """Turns off TF32, in which a recent GPU would multiply float32 matrices with only 10 bits of mantissa.

    The setting is the whole process's, so the caller's comes back once the last thread has left the block.
    """
    settings = importlib.import_module("tensorflow").config.experimental
    with _TF32_LOCK:
        _tf32_before.append(settings.tensor_float_32_execution_enabled())
        settings.enable_tensor_float_32_execution(False)
    try:
        yield
    finally:
        with _TF32_LOCK:
            settings.enable_tensor_float_32_execution(_tf32_before.pop())


def yarn_application() -> str:
    """Returns the id that TonY gives every task and every attempt of one job; empty outside YARN."""
    job = os.environ.get("JOB_ID", "")
    return job if job.startswith("application_") else ""


def _fill_closed_streams() -> None:
    """Puts the null device in place of closed standard streams.

    Otherwise our own files would get their descriptors, and native code would print into them.
    """
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(descriptor, True)
        name = ("stdin", "stdout", "stderr")[descriptor]
        if getattr(sys, name) is None:  # Libraries take the streams for granted.
            setattr(sys, name, open(descriptor, "r+", errors="backslashreplace", closefd=False))  # noqa: SIM115
    os.close(descriptor)


def _import_tensorflow(verbose: bool) -> None:
    os.environ["KERAS_BACKEND"] = "tensorflow"
    if _owns_process:
        memory.reuse_freed_blocks()
    if not verbose:
        os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    # The native libraries write a few lines before they read any setting.
    with (
        _muted_stderr() if os.environ.get("TF_CPP_MIN_LOG_LEVEL") == "3" else contextlib.nullcontext(),
        _short_cuts() if _owns_process else contextlib.nullcontext(),
    ):
        importlib.import_module("tensorflow")
        importlib.import_module("keras")
    _keep_to_quota()


def _keep_to_quota() -> None:
    """Sizes TensorFlow's pools, which follow the host's cores, unless the user has."""
    settings, quota = importlib.import_module("tensorflow").config.threading, cores.quota()
    if quota and "TF_NUM_INTRAOP_THREADS" not in os.environ:
        settings.set_intra_op_parallelism_threads(quota)
    if quota and "TF_NUM_INTEROP_THREADS" not in os.environ:
        settings.set_inter_op_parallelism_threads(max(2, quota))  # One op may wait for another.


@contextlib.contextmanager
def _short_cuts() -> Iterator[None]:
    """Halves TensorFlow's import time, by hiding optional packages and pausing the garbage collector.

    The import's million objects live to the end, so they are frozen and the collector never visits them.
    """
    hidden = [name for name in _UNNEEDED_BY_TENSORFLOW if name not in sys.modules]
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
        for name in hidden:
            del sys.modules[name]


@contextlib.contextmanager
def _muted_stderr() -> Iterator[None]:
    """Discards all that is written to stderr within the block, by native code too."""
    if sys.stderr is None:  # It is closed, so descriptor 2 may be any file.
        yield
        return
    with contextlib.suppress(OSError):
        sys.stderr.flush()
    with STDERR_LOCK, open(os.devnull, "w") as nowhere:
        original = os.dup(2)
        try:
            os.dup2(nowhere.fileno(), 2)
            yield
        finally:
            os.dup2(original, 2)
            os.close(original)


@contextlib.contextmanager
def _quiet_loggers() -> Iterator[None]:
    def errors_only(record: logging.LogRecord) -> bool:
        return record.levelno >= logging.ERROR

    absl = importlib.import_module("absl.logging").get_absl_logger()
    loggers = [logging.getLogger("tensorflow"), absl]
    # absl calls logging.basicConfig() when the root logger has no handler.
    placeholder = logging.NullHandler()
    if not logging.root.handlers:
        logging.root.addHandler(placeholder)
    for logger in loggers:
        logger.addFilter(errors_only)
    try:
        yield
    finally:
        logging.root.removeHandler(placeholder)
        for logger in loggers:
            logger.removeFilter(errors_only)
