"""Answers that a biased grader marks, of which a random few are checked."""

import numpy as np
import pandas as pd

from streameval.core.arrays import Array

SOURCES = [{"name": "grader", "proxy": True}, {"name": "checks"}]


def graded(
    task: str, size: int, rng: np.random.Generator, quality: Array | float = 0.86, fooled: Array | float = 0.3
) -> pd.DataFrame:
    """The grader calls the share `fooled` of the bad answers good, and a few good ones bad."""
    is_good, luck = rng.random(size) < quality, rng.random(size)
    seems_good = np.where(is_good, luck > 0.02, luck < fooled)
    if task == "rating":
        level = rng.integers(2, size=size)
        return pd.DataFrame({"true": 1 + 3 * is_good + level, "proxy": 1 + 3 * seems_good + level})
    classes = 2 if task == "binary" else 3
    said = rng.integers(classes, size=size)
    return pd.DataFrame(
        {"prediction": said, "true": (said + ~is_good) % classes, "proxy": (said + ~seems_good) % classes}
    )


def merits(task: str, rows: pd.DataFrame, by: str) -> Array:
    return (rows[by] if task == "rating" else rows[by] == rows["prediction"]).to_numpy(float)
