"""Reading the columns of one part, and keeping track of the rows that drop out."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa

from streameval.core.arrays import Array
from streameval.core.columns import Column, as_mask
from streameval.core.errors import Rejection, as_rejection
from streameval.decode.extracted import Values, values_at


class Verdicts:
    """A row is usable, skipped or rejected. The first verdict on it stands."""

    def __init__(self, rows: int) -> None:
        self.is_usable = np.ones(rows, bool)
        self.rejections: dict[int, Rejection] = {}

    def skip(self, is_skipped: Array) -> None:
        self.is_usable &= ~is_skipped

    def reject(self, row: int, rejection: Rejection) -> None:
        if self.is_usable[row]:
            self.is_usable[row], self.rejections[row] = False, rejection

    def read_each(self, rows: Array, read: Callable[..., Any], *columns: Values) -> list[Any]:
        """None for each of the rows that `read` rejects."""
        results = []
        for row, *values in zip(rows.tolist(), *(values_at(column, rows) for column in columns), strict=True):
            try:
                results.append(read(*values))
            except Exception as error:
                self.reject(row, as_rejection(error))
                results.append(None)
        return results

    def completed(self, whole: Column | None, kind: pa.DataType, read: Callable[..., Any], *columns: Values) -> Column:
        """`whole` is what could be read of the columns at once. Its null rows are read one by one."""
        if whole is None:
            whole = pa.nulls(len(self.is_usable), kind)
        if not whole.null_count:
            return whole
        rows = np.flatnonzero(self.is_usable & as_mask(whole.is_null()))
        rest = pa.array(self.read_each(rows, read, *columns), kind)
        if len(rows) == len(whole):
            return rest
        places = np.arange(len(whole))
        places[rows] = len(whole) + np.arange(len(rows))
        return pa.concat_arrays([whole, rest]).take(places)
