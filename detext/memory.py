"""Tunes glibc's malloc for tensors, which are large and short-lived. Elsewhere this does nothing."""

import ctypes
import mmap
import platform

_TRIM_THRESHOLD, _TOP_PAD, _MMAP_THRESHOLD = -1, -2, -3  # The numbers of mallopt's settings.
_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def reuse_freed_blocks() -> None:
    """Has the process keep what it frees. Mapping each tensor's pages anew would take a fifth of a step."""
    if _GLIBC:
        _GLIBC.mallopt(_TRIM_THRESHOLD, 1 << 30)
        _GLIBC.mallopt(_TOP_PAD, 64 << 20)
        _GLIBC.mallopt(_MMAP_THRESHOLD, 32 << 20)


def release_freed_blocks() -> None:
    """Returns the freed memory to the system. What one thread has freed is of no use to another."""
    if _GLIBC:
        _GLIBC.malloc_trim(0)


def release_mapped(address: int, size: int) -> None:
    """Drops the pages of a read-only map of a file from the resident memory."""
    if _GLIBC:
        _GLIBC.madvise(ctypes.c_void_p(address), ctypes.c_size_t(size), mmap.MADV_DONTNEED)
