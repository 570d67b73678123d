import numpy as np
import pytest
from sklearn.metrics import average_precision_score, roc_auc_score

from streameval.flink.buckets import edges
from streameval.stats.histogram import Histograms, order_keys
from streameval.stats.ranking import Ranking
from tests.support.shapes import SHAPES, shaped


@pytest.mark.parametrize("capacity", [64, 4096])
@pytest.mark.parametrize("bits", [0, 6, 16])
@pytest.mark.parametrize("shape", SHAPES)
def test_the_error_bounds_hold_for_fixed_buckets(shape, bits, capacity):
    scores, labels, score_type = shaped(shape, 20_000)
    probability = score_type == "probability"
    buckets = np.where(probability & (scores == 0), -1, order_keys(scores, probability) >> 52 - bits)
    low, high = edges(buckets, np.full(len(scores), bits), probability)
    assert ((low <= scores) & (scores <= high)).all()
    parts = [
        Histograms.of(0 * labels[at], low[at], np.stack((1 - labels, labels))[:, at], capacity, probability, high[at])
        for at in np.split(np.arange(len(scores)), 4)
    ]
    ranking = Ranking(Histograms.merge(parts).buckets())
    for figure, exact in ((ranking.roc_auc, roc_auc_score), (ranking.average_precision, average_precision_score)):
        assert abs(figure.value - exact(labels, scores)) <= figure.error_bound + 1e-12
