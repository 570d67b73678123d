"""Splitting rows by time, so that each group is summarised only once for all the windows."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from streameval.core.arrays import Array, pieces
from streameval.core.messages import BATCH_BYTES
from streameval.core.times import Micros
from streameval.windows.window import Window


def cells_of(windows: list[Window], times: Array, sizes: Array) -> Iterator[tuple[Micros, Array | slice]]:
    """Groups of rows that fall in one pane of every window, each with a time in those panes."""
    extremes, oldest = np.array([times.min(), times.max()]), min(window.start for window in windows)
    spans = [(window, window.panes_of(extremes)) for window in windows]
    split_by = [window for window, (first, last) in spans if first != last and not np.isnan(last)]
    starts, order = [0], None
    if split_by:
        if (times[1:] < times[:-1]).any():
            order = np.argsort(times, kind="stable")
            times, sizes = times[order], sizes[order]
        is_edge = np.zeros(len(times) - 1, bool)
        for window in split_by:
            panes = np.nan_to_num(window.panes_of(times), copy=False, nan=-1e18)
            is_edge |= panes[1:] != panes[:-1]
        starts += (np.flatnonzero(is_edge) + 1).tolist()
    for start, stop in pairwise([*starts, len(times)]):
        for piece in pieces(sizes[start:stop], BATCH_BYTES) if times[start] >= oldest else ():
            cell = slice(start + piece.start, start + piece.stop)
            yield float(times[start]), cell if order is None else order[cell]
