"""Centres that stay put."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

from kmeans_core import KMeans, assign, kmeans

MEANS = 30.0 * np.array([[1, 0], [0, 1], [1, 1], [2, 1], [1, 3], [3, 3]])
X = np.random.default_rng(0).normal(size=(1200, 2)) + MEANS.repeat(200, axis=0)
FIXED = MEANS[:2] + 0.5


def test_iterations_are_lloyds_with_the_first_centres_left_alone():
    centers = np.vstack([FIXED, X[400:404]])
    result = kmeans(X, 6, fixed=FIXED, init=X[400:404], max_iter=3, tol=0, empty="keep")
    for _ in range(3):
        labels = cdist(X, centers).argmin(axis=1)
        for j in set(labels) - {0, 1}:
            centers[j] = X[labels == j].mean(axis=0)
    assert_allclose(result.centers, centers)
    assert_array_equal(result.labels, assign(X, result.centers))


@pytest.mark.parametrize("store", [np.asarray, np.float32, scipy.sparse.csr_array])
@pytest.mark.parametrize("init", ["k-means++", "k-means||"])
@pytest.mark.parametrize("seed", range(3))
def test_seeding_finds_the_groups_that_the_fixed_leave(store, init, seed):
    result = kmeans(store(X), 6, fixed=FIXED, init=init, history=True, random_state=seed)
    assert_array_equal(np.sort(assign(result.history[0].centers, MEANS)), range(6))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("init", ["k-means++", "k-means||", "random", lambda X, k, **_: X[:k]])
@pytest.mark.parametrize(
    "options",
    [{}, {"refine": True}, {"metric": "cosine"}, {"metric": "manhattan"}, {"max_samples": 50}],
)
def test_nothing_moves_them_even_without_rows(init, options):
    fixed = np.array([[-1e3, -1e3], [30, 2], [30, 2]])
    result = kmeans(X, 7, fixed=fixed, init=init, n_init=2, history=True, random_state=0, **options)
    for state in [*result.history, result]:
        assert_array_equal(state.centers[:3], fixed)
    assert {3, 4, 5, 6} <= set(result.labels)


def test_refining_mends_a_bad_start():
    plain, refined = (
        kmeans(X, 6, fixed=FIXED, init=X[-4:], refine=refine, random_state=0)
        for refine in (False, True)
    )
    assert refined.inertia < 3 * len(X) < plain.inertia


def test_refining_one_column_is_not_called_optimal():
    result = kmeans(X[:, :1], 3, fixed=[[5]], refine=True, random_state=0)
    assert result.centers[0] == 5
    assert result.stop_reason != "optimal"


def test_all_may_be_fixed():
    result = kmeans(X, 6, fixed=MEANS + 1, refine=True)
    assert_array_equal(result.centers, MEANS + 1)
    assert_array_equal(result.labels, np.arange(6).repeat(200))


def test_wide_sparse_rows_keep_a_centre_in_their_unused_columns():
    rows, fixed = scipy.sparse.eye_array(9, 5000, format="csr"), np.eye(1, 5000, 4999)
    assert_array_equal(kmeans(rows, 3, fixed=fixed, random_state=0).centers[:1], fixed)


def test_a_frame_is_matched_by_name_and_a_fit_can_be_resumed():
    frame, fixed = pd.DataFrame(X, columns=["a", "b"]), pd.DataFrame({"b": [1.0], "a": [29.0]})
    model = KMeans(6, fixed=fixed, random_state=0).fit(frame)
    assert model.cluster_centers_[0].tolist() == [29, 1]
    assert KMeans(6, fixed=fixed, init=model.cluster_centers_).fit(frame).n_iter_ == 1


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"fixed": X[:4]}, "fixed has 4 centres, but n_clusters=3"),
        ({"fixed": [[1, 2, 3]]}, "shape of fixed"),
        ({"fixed": [[1, np.nan]]}, "fixed"),
        ({"fixed": "depots"}, "'fixed' parameter must be an array"),
        ({"fixed": [[0, 0]], "metric": "cosine"}, "Row 0 of fixed is all zero"),
        ({"fixed": FIXED, "init": X[:3]}, "the other 1 centres, or all 3 with the fixed ones"),
    ],
)
def test_bad_centres(options, cause):
    with pytest.raises(ValueError, match=cause):
        kmeans(X, 3, **options)
