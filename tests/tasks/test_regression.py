import numpy as np
import pytest
from scipy.spatial import distance
from sklearn import metrics as sk

from tests.support.engine import T0, Driven
from tests.support.oracles import assert_figures, regression_figures


def driven_with(values, labels):
    return Driven("regression").pairs([{"value": value} for value in values], [{"label": label} for label in labels])


@pytest.mark.parametrize(("offset", "scale"), [(1e9, 1), (0, 1e-12), (-1e30, 1e25)])
def test_neither_offset_nor_scale_costs_digits(offset, scale):
    labels, noise = np.random.default_rng(0).normal(size=(2, 500)) * scale
    labels, values = labels + offset, labels + offset + noise / 3
    page = driven_with(values.tolist(), labels.tolist()).page
    assert page("r2") == pytest.approx(sk.r2_score(labels, values), abs=1e-9)
    assert page("mean_squared_error") == pytest.approx(sk.mean_squared_error(labels, values), rel=1e-12, abs=0)


def test_a_corrected_outlier_leaves_no_residue():
    driven = driven_with([1.0, 2.0, 3.0], [1e18, 2.5, 2.0])
    assert driven.page("mean_absolute_error") > 1e17
    driven.send("labels", [{"id": 0, "label": 1.1}], T0 + 1)
    assert_figures(driven.page, regression_figures([{"value": v} for v in (1.0, 2.0, 3.0)], [1.1, 2.5, 2.0]), 1e-15)


def test_vectors_have_scikit_learns_means_and_a_cosine_distance():
    labels, noise = np.random.default_rng(0).normal(size=(2, 200, 5)) * [1, 2, 3, 4, 5]
    values = labels + noise
    page = driven_with(values.tolist(), labels.tolist()).page
    assert_figures(page, regression_figures([{"value": value} for value in values], labels))
    assert page("cosine_distance") == pytest.approx(np.mean(list(map(distance.cosine, values, labels))))


def test_vectors_of_two_lengths_are_left_out_and_counted():
    page = driven_with([[1, 2], [1, 2], 5], [[1, 3], [1, 2, 3], [5, 5]]).page
    assert (page("window_pairs"), page("window_unscored_pairs"), page("mean_absolute_error")) == (1, 2, 0.5)
    assert driven_with([[1, 2]], [3]).page("window_pairs") == 0


def test_constant_labels_have_no_r2_and_scalars_no_cosine():
    page = driven_with([0.2, 0.3, 0.4], [0.1] * 3).page
    assert (page("r2"), page("cosine_distance"), page("mean_error")) == (None, None, pytest.approx(0.2))
