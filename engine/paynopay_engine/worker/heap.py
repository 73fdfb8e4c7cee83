"""Settings for a process that makes and drops megabytes with every batch."""

import ctypes
import gc
import platform

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def keep_memory_warm() -> None:
    # A batch's objects hold no cycles, and by default each batch would set off many collections.
    gc.freeze()
    gc.set_threshold(50_000, 20, 100)
    # glibc would hand each batch's buffers back to the kernel, and fault them in again.
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_TRIM_THRESHOLD, 256 << 20)
        libc.mallopt(_M_MMAP_THRESHOLD, 4 << 20)
