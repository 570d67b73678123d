"""Settings of the whole process, which the command line makes and the Python API leaves alone."""

import ctypes
import gc
import platform
import sys

import pyarrow as pa

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8


def tune_for_batches() -> None:
    # Each batch makes tens of thousands of small objects and no cycles, so frequent collections would be pure cost.
    gc.freeze()
    gc.set_threshold(100_000, 50, 50)
    gc.enable()
    _keep_pandas_unloaded()
    if platform.libc_ver()[0] == "glibc":
        # One heap that keeps what a batch frees. Having the system clear new pages for each took a tenth of the time.
        pa.set_memory_pool(pa.system_memory_pool())
        for option, value in ((_M_TRIM_THRESHOLD, 128 << 20), (_M_MMAP_THRESHOLD, 32 << 20), (_M_ARENA_MAX, 1)):
            ctypes.CDLL(None).mallopt(option, value)


class _NoPandas:
    def find_spec(self, name: str, *_: object, **__: object) -> None:
        if name == "pandas":
            raise ImportError(name)


def _keep_pandas_unloaded() -> None:
    """Arrow's first array imports pandas, if it is installed, only to ask whether the values are of its types."""
    sys.meta_path.insert(0, refusal := _NoPandas())
    pa.array([])
    sys.meta_path.remove(refusal)
