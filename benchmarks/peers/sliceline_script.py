"""SliceLine's worst slice, as a mask of the rows."""

import numpy as np
from sliceline.slicefinder import Slicefinder


def worst_slice(codes: np.ndarray, errors: np.ndarray) -> np.ndarray:
    """A high `alpha` lets it name segments as small as these."""
    finder = Slicefinder(alpha=0.95, k=1, max_l=3, min_sup=max(len(errors) // 200, 32), verbose=False).fit(
        codes, errors
    )
    return finder.transform(codes)[:, 0].astype(bool) if len(finder.top_slices_) else np.zeros(len(errors), bool)
