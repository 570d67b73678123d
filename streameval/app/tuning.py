"""Settings of the whole process, which the command line makes and the Python API leaves alone."""

import gc


def tune_for_batches() -> None:
    # Each batch makes tens of thousands of small objects and no cycles, so frequent collections would be pure cost.
    gc.freeze()
    gc.set_threshold(100_000, 50, 50)
