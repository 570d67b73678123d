"""usage: coco_script.py LIBRARY ANNOTATIONS RESULTS. The last line that it prints is COCO's twelve figures."""

import importlib
import json
import sys

library = importlib.import_module(sys.argv[1])
truth = library.COCO(sys.argv[2])
evaluator = getattr(library, "COCOeval_faster", None) or library.COCOeval
evaluation = evaluator(truth, truth.loadRes(sys.argv[3]), "bbox")
evaluation.evaluate()
evaluation.accumulate()
evaluation.summarize()
print(json.dumps([float(one) for one in evaluation.stats[:12]]))
