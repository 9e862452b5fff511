"""Inputs that break k-means libraries, for both estimators and both kinds of storage."""

from functools import partial

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from reference import blobs

from kmeans_core import KMeans, MiniBatchKMeans


@pytest.fixture(params=["KMeans sparse", "MiniBatchKMeans dense", "MiniBatchKMeans sparse"])
def fit(request):
    def fit(values, k, weights=None, dtype=None, **options):
        X = np.asarray(values, dtype).reshape(len(values), -1)
        X = scipy.sparse.csr_array(X) if "sparse" in request.param else X
        Estimator = MiniBatchKMeans if "Mini" in request.param else KMeans
        model = Estimator(k, random_state=0, **options).fit(X, sample_weight=weights)
        assert_array_equal(model.labels_, model.predict(X))
        assert np.isfinite(model.cluster_centers_).all()
        return model

    return fit


def centres(model):
    return sorted(model.cluster_centers_.ravel())


def test_float32_near_one(fit):
    model = fit([-1.0001, -0.9999, 0.9999, 1.0001], 2, dtype="f4")
    assert_allclose(centres(model), [-1, 1], rtol=1e-7)
    assert_allclose(model.inertia_, 4e-8, rtol=1e-3)


def test_long_float32_sums(fit):
    # A batch only samples the mean.
    model = fit(np.tile(np.float32([0, 2]), 2**19), 1)
    assert_allclose(centres(model), [1], atol=0.02 if hasattr(model, "n_steps_") else 0)
    assert_allclose(model.inertia_, 2**20, rtol=4e-4 if hasattr(model, "n_steps_") else 0)


@pytest.mark.parametrize("copies", [1, 1000])
@pytest.mark.parametrize(("scale", "cause"), [(1e164, "too large"), (1e-170, "too small")])
def test_squares_out_of_range(fit, scale, cause, copies):
    with pytest.raises(ValueError, match=cause):
        fit(np.tile([1, 2, -1, -2], copies) * scale, 2)


@pytest.mark.parametrize("scale", [1e38, 1e-42])
def test_any_finite_float32(fit, scale):
    model = fit(np.tile([1, 2, -1, -2], 1000) * scale, 2, dtype="f4")
    assert_allclose(centres(model), [-1.5 * scale, 1.5 * scale], rtol=0.05)


@pytest.mark.parametrize(("n", "count"), [(500, 1), (2500, 1), (100_000, 1), (100_000, 30)])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_a_fill_value_gets_a_cluster_and_spoils_no_other(fit, rng, n, count, dtype):
    X = blobs(rng, n, 2, 4, spread=30).astype(dtype)
    clean = KMeans(4, random_state=0, n_init=3).fit(X).inertia_
    rows = rng.choice(n, count, replace=False)
    X[rows] = 9.96921e36
    model = fit(X, 5)
    assert_array_equal(np.flatnonzero(model.labels_ == model.labels_[rows[0]]), np.sort(rows))
    assert model.inertia_ < 1.02 * clean


def test_bytes_are_widened(fit):
    model = fit([0, 1, 254, 255], 2, dtype="u1")
    assert (centres(model), model.inertia_) == ([0.5, 254.5], 1)


def test_empty_clusters(fit):
    assert fit([1, 2, 3], 3, init=[[4], [0], [1]], tol=0).inertia_ == 0
    far_start = partial(fit, [0, 1, 10, 11], 3, init=[[0], [10], [1000]])
    assert far_start().inertia_ == 0.5
    assert centres(far_start(empty="keep")) == [0.5, 10.5, 1000]


@pytest.mark.parametrize("copies", [1, 1000])
def test_fewer_distinct_rows_than_clusters(fit, copies):
    square = [[0.1, 0.1], [0.1, 0.7], [0.7, 0.1], [0.7, 0.7], [0.7, 0.7]]
    with pytest.warns(UserWarning, match="only 4 distinct rows"):
        model = fit(square * copies, 5)
    assert model.inertia_ == 0
    assert model.n_iter_ < 10


def test_extreme_shapes(fit, rng):
    assert (fit([0, 1, 5], 1).inertia_, fit([0, 1, 5], 3).inertia_) == (14, 0)
    with pytest.raises(ValueError, match="n_samples=3 should be >= n_clusters=4"):
        fit([0, 1, 5], 4)
    assert len(set(fit(rng.random((5, 1000)), 2).labels_)) == 2
    assert fit([[2, 0], [0, 2]], 1).inertia_ == 4
    assert_allclose(fit([[2, 0], [0, 2], [0, 0]], 1).inertia_, 16 / 3)
    assert fit(np.zeros((2000, 3)), 1).inertia_ == 0


@pytest.mark.parametrize("copies", [1, 1000])
def test_cosine_without_a_direction(fit, copies):
    model = fit([[1, 0], [0, 1], [0, 0]] * copies, 2, metric="cosine")
    assert (model.labels_[2], model.inertia_) == (0, copies)
    assert fit([[1, 0], [-1, 0]] * copies, 1, metric="cosine").inertia_ == 2 * copies


@pytest.mark.parametrize("copies", [1, 1000])
def test_weights(fit, copies):
    heavy = fit([1, 1, 5, 5, 100, 100] * copies, 2, ([1e8] * 4 + [1e-8] * 2) * copies)
    assert_allclose(centres(heavy), [1, 5])
    ignored = fit([0, 1, 10, 11, 1000] * copies, 2, [1, 1, 1, 1, 0] * copies)
    assert_allclose(centres(ignored), [0.5, 10.5], atol=0 if copies == 1 else 0.03)
    weights = np.array([2.0, 2.0])
    assert fit([0, 1], 1, weights).inertia_ == 1
    assert_array_equal(weights, 2)
    for bad in [1, -1], [0, 0], [1]:
        with pytest.raises(ValueError, match="sample_weight"):
            fit([0, 1], 1, bad)
