"""The same seed gives scikit-learn's draws, labels and iteration count."""

import numpy as np
import pytest
import sklearn.cluster
from numpy.testing import assert_allclose, assert_array_equal
from reference import blobs

import kmeans_core

SIZES = [(200, 2, 3), (3000, 1, 8), (5000, 3, 40), (2500, 10, 12), (2100, 50, 70), (300, 400, 5)]


@pytest.mark.parametrize(("n", "d", "k"), SIZES)
@pytest.mark.parametrize(
    "options", [{}, {"n_init": 3}, {"init": "random"}, {"tol": 0}, {"max_iter": 2}, {"tol": 0.01}]
)
def test_fit(rng, n, d, k, options):
    X = blobs(rng, n, d, k, spread=1)
    theirs = sklearn.cluster.KMeans(k, random_state=n, **options).fit(X)
    ours = kmeans_core.kmeans(X, k, random_state=n, **options)
    assert_array_equal(ours.labels, theirs.labels_)
    assert ours.n_iter == theirs.n_iter_
    assert_allclose(ours.centers, theirs.cluster_centers_, atol=1e-11)
    assert ours.inertia == pytest.approx(theirs.inertia_, rel=1e-10)


@pytest.mark.parametrize(("n", "d", "k"), SIZES)
@pytest.mark.parametrize("trials", [None, 1, 37])
@pytest.mark.parametrize("weighted", [False, True])
def test_seeding(rng, n, d, k, trials, weighted):
    X = blobs(rng, n, d, k, spread=1)
    options = {"n_local_trials": trials, "sample_weight": rng.random(n) if weighted else None}
    states = np.random.RandomState(1), np.random.RandomState(1)
    theirs = sklearn.cluster.kmeans_plusplus(X, k, random_state=states[0], **options)
    ours = kmeans_core.kmeans_plusplus(X, k, random_state=states[1], **options)
    assert_array_equal(ours[1], theirs[1])
    assert_array_equal(ours[0], theirs[0])
    assert states[0].random_sample() == states[1].random_sample()


def test_one_empty_cluster_is_refilled_alike(rng):
    X = blobs(rng, 1000, 4, 5)
    start = np.vstack([X[:4], np.full(4, 1e3)])
    theirs = sklearn.cluster.KMeans(5, init=start).fit(X)
    ours = kmeans_core.kmeans(X, 5, init=start)
    assert_array_equal(ours.labels, theirs.labels_)
    assert ours.n_iter == theirs.n_iter_


@pytest.mark.parametrize(("name", "k"), [("cities500", 20), ("segment", 7), ("d31", 31)])
def test_real_data(shared, name, k):
    X = np.load(shared / f"data/{name}.npz")["X"].astype(float)
    theirs = sklearn.cluster.KMeans(k, random_state=0).fit(X)
    ours = kmeans_core.kmeans(X, k, random_state=0)
    assert_array_equal(ours.labels, theirs.labels_)
    assert ours.n_iter == theirs.n_iter_
