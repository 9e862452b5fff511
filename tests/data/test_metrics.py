"""Distances other than the Euclidean, against NumPy and SciPy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from reference import assert_consistent, blobs, costs, problems

from kmeans_core import KMeans, assign, kmeans

POWERS = [1, 1.01, 1.5, 2.5, 3, 7, np.inf]


def minkowski(X, k, p, **options):
    return kmeans(X, k, metric="minkowski", p=p, random_state=0, **options)


def best_center(X, weights, p):
    """Each column's minimiser: by sorting, or by bisection on the slope."""
    X, weights = X[weights > 0].astype(np.float64), weights[weights > 0, None]
    low, high = X.min(0), X.max(0)
    if p == np.inf:
        return (low + high) / 2
    if p == 1:
        order = X.argsort(0)
        below = weights[order, 0].cumsum(0)
        return np.take_along_axis(X, order, 0)[
            (2 * below >= below[-1]).argmax(0), range(X.shape[1])
        ]
    for _ in range(110):
        middle = (low + high) / 2
        gaps = middle - X
        gaps /= np.maximum(abs(gaps).max(0), 1e-300)
        rising = (weights * np.sign(gaps) * abs(gaps) ** (p - 1)).sum(0) > 0
        low, high = np.where(rising, low, middle), np.where(rising, middle, high)
    return middle


@given(problems(most_rows=1500, most_clusters=6), st.sampled_from(POWERS))
def test_each_centre_minimises_its_cluster(problem, p):
    X, k, weights = problem
    result = minkowski(X, k, p, sample_weight=weights, max_iter=1, history=True, empty="keep")
    assert_consistent(X, result, weights, p)
    labels = assign(X, result.history[0].centers, metric="minkowski", p=p)
    weights = np.ones(len(X)) if weights is None else weights
    precision = max(np.finfo(result.centers.dtype).eps, 1e-11)
    for j in set(labels[weights > 0]):
        rows, shares = X[labels == j].astype(np.float64), weights[labels == j]
        wanted, found = best_center(rows, shares, p), result.centers[j]
        if p == 1:  # any point between the middle rows is a median
            other = -best_center(-rows, shares, p)
            wanted = np.clip(found, np.minimum(wanted, other), np.maximum(wanted, other))
        assert (abs(found - wanted) <= precision * abs(rows).max(0)).all()


@pytest.mark.parametrize("n", [1, 2, 7, 60, 61, 1000, 1001, 30_000])
def test_manhattan_centre_is_numpys_median(rng, n):
    X = np.column_stack([rng.normal(size=n), rng.integers(3, size=n), np.arange(n), np.ones(n)])
    np.testing.assert_array_equal(kmeans(X, 1, metric="manhattan").centers[0], np.median(X, 0))


@pytest.mark.parametrize("p", POWERS)
def test_whole_weights_act_as_repeated_rows(rng, p):
    X, weights = blobs(rng, 300, 3, 4), rng.integers(4, size=300)
    weighted = minkowski(X, 4, p, init=X[:4], sample_weight=weights, tol=0)
    repeated = minkowski(X.repeat(weights, axis=0), 4, p, init=X[:4], tol=0)
    np.testing.assert_allclose(weighted.centers, repeated.centers, rtol=0, atol=1e-11)


@pytest.mark.parametrize("p", [1.5, 3])
def test_one_far_value_leaves_the_centre_precise(p):
    X, weights = np.array([[0.0], [1e-3], [3e-3], [1e12]]), np.array([1, 1, 1, 1e-60])
    found = minkowski(X, 1, p, sample_weight=weights).centers[0]
    np.testing.assert_allclose(found, best_center(X[:3], weights[:3], p), rtol=1e-9)


@pytest.mark.parametrize("p", POWERS)
@pytest.mark.parametrize("weighted", [False, True])
def test_objective_never_rises(rng, p, weighted):
    X = rng.lognormal(size=(1500, 4))
    weights = rng.random(1500) if weighted else None
    result = minkowski(X, 9, p, sample_weight=weights, history=True, tol=0, max_iter=40)
    values = np.array([state.inertia for state in result.history])
    assert (values[1:] <= values[:-1] * (1 + 1e-13)).all()
    assert values[-1] < values[0]


@pytest.mark.parametrize("p", POWERS)
def test_threads_do_not_change_a_bit(rng, p):
    X = blobs(rng, 6000, 20, 5)
    one, three = (minkowski(X, 7, p, n_threads=n, max_iter=3) for n in (1, 3))
    np.testing.assert_array_equal(one.centers, three.centers)
    assert one.inertia == three.inertia


@pytest.mark.parametrize(("p", "metric"), [(1, "manhattan"), (2, "euclidean")])
def test_powers_one_and_two_are_the_named_metrics(rng, p, metric):
    X = blobs(rng, 500, 5, 4)
    named = kmeans(X, 4, metric=metric, random_state=0)
    np.testing.assert_array_equal(minkowski(X, 4, p).centers, named.centers)


@pytest.mark.parametrize(
    "options",
    [{"metric": "cosine"}, {"metric": "manhattan"}]
    + [{"metric": "minkowski", "p": p} for p in (1.5, 3, np.inf)],
    ids=str,
)
def test_transform_and_predict_match_scipy(rng, options):
    cdist = pytest.importorskip("scipy.spatial.distance").cdist
    X, new = blobs(rng, 400, 11, 5), blobs(rng, 90, 11, 5)
    model = KMeans(5, random_state=0, **options).fit(X)
    scipys = {"metric": "cityblock"} if options["metric"] == "manhattan" else options
    wanted = cdist(new, model.cluster_centers_, **scipys)
    np.testing.assert_allclose(model.transform(new), wanted, rtol=1e-9)
    np.testing.assert_array_equal(model.predict(new), wanted.argmin(1))


@pytest.mark.parametrize("sparse", [False, True])
def test_cosine_is_spherical_kmeans(rng, sparse):
    X = blobs(rng, 600, 12, 5) * (rng.random((600, 12)) < 0.7) * rng.lognormal(size=(600, 1))
    weights, unit = rng.random(600), X / np.linalg.norm(X, axis=1, keepdims=True)
    centers = unit[:5]
    for _ in range(4):
        labels = (unit @ centers.T).argmax(1)
        centers = np.array([weights[labels == j] @ unit[labels == j] for j in range(5)])
        centers /= np.linalg.norm(centers, axis=1, keepdims=True)
    given = pytest.importorskip("scipy.sparse").csr_array(X) if sparse else X
    result = kmeans(given, 5, metric="cosine", init=X[:5], max_iter=4, tol=0, sample_weight=weights)
    np.testing.assert_allclose(result.centers, centers, atol=1e-12)
    assert result.inertia == pytest.approx(weights @ costs(unit, centers).min(1) / 2)


def test_cosine_without_a_direction():
    result = kmeans([[1, 0], [0, 1], [0, 0]], 2, metric="cosine", random_state=0)
    assert (result.labels[2], result.inertia) == (0, 1)
    opposed = kmeans([[1, 0], [-1, 0]], 1, metric="cosine")
    assert (abs(opposed.centers).tolist(), opposed.inertia) == ([[1, 0]], 2)


def test_refusals_name_the_cause():
    with pytest.raises(ValueError, match="no distance"):
        minkowski(np.eye(3), 2, 0.5)
    with pytest.raises(ValueError, match="needs metric='minkowski'"):
        kmeans(np.eye(3), 2, p=3)
    with pytest.raises(ValueError, match="Sparse input does not support"):
        kmeans(pytest.importorskip("scipy.sparse").eye(3), 2, metric="manhattan")
