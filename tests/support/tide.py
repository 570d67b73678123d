"""tidecv's counts of box errors."""

import sys
from collections import Counter
from unittest.mock import MagicMock

# It imports these for its plots and masks, and OpenCV needs a display's libraries.
_UNUSED = ("cv2", "matplotlib", "matplotlib.lines", "matplotlib.pyplot", "seaborn")
_stand_ins = {name: MagicMock() for name in _UNUSED if name not in sys.modules}
sys.modules.update(_stand_ins)
import tidecv  # noqa: E402

for _name in _stand_ins:
    del sys.modules[_name]

_TYPES = {"Cls": "classification", "Loc": "localisation", "Both": "both"}
_TYPES |= {"Dupe": "duplicate", "Bkg": "background", "Miss": "missed"}


def tide_counts(predictions, labels, weights=None, threshold=0.5, iou_threshold=0.5):
    """By type and class."""
    truth, found = tidecv.Data("truth", max_dets=10_000), tidecv.Data("found", max_dets=10_000)
    codes = {}
    for image, (prediction, objects) in enumerate(zip(predictions, labels, strict=True)):
        truth.add_image(image, str(image))
        for one in objects:
            (truth.add_ignore_region if one.get("iscrowd") else truth.add_ground_truth)(
                image, codes.setdefault(one["class"], len(codes)), one["bbox"]
            )
        for one in prediction["detections"]:
            if one["score"] >= threshold:
                found.add_detection(image, codes.setdefault(one["class"], len(codes)), one["score"], one["bbox"])
    counts = Counter()
    for error in tidecv.TIDE().evaluate(truth, found, iou_threshold, mode=tidecv.TIDE.BOX).errors:
        box = getattr(error, "pred", None) or error.gt
        counts[_TYPES[error.short_name], [*codes][box["class"]]] += 1 if weights is None else weights[box["image"]]
    return counts
