"""The silhouette, against its definition and against scikit-learn."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from reference import blobs, costs, peak_memory, problems

from kmeans_core import assign, kmeans, silhouette_samples, silhouette_score, summarize
from kmeans_core._core.backend import kernels
from kmeans_core._core.data import read_data
from kmeans_core._data.options import Measuring
from kmeans_core._methods.groups import Groups, read_labels


def by_definition(distances, labels, weights=None):
    weights = np.ones(len(labels)) if weights is None else weights
    values = np.zeros(len(labels))
    for i, label in enumerate(labels):
        fellows = (labels == label) & (np.arange(len(labels)) != i)
        if fellows.any():
            others = (labels == other for other in set(labels) - {label})
            a, *bs = (np.average(distances[i, m], weights=weights[m]) for m in (fellows, *others))
            values[i] = (min(bs) - a) / (max(a, min(bs)) or 1)
    return values


@given(problems(most_rows=90, most_clusters=6), st.sampled_from([1, 2, 2, 2, 3, 1.5, np.inf]))
def test_any_rows_get_the_definition(problem, p):
    X, k, _ = problem
    labels = assign(X, X[:k])
    if not 1 < len(set(labels)) < len(X):
        with pytest.raises(ValueError, match="Number of labels"):
            silhouette_samples(X, labels)
        return
    one, three = (
        silhouette_samples(X, labels, metric="minkowski", p=p, n_threads=n) for n in (1, 3)
    )
    assert_array_equal(one, three)
    distances = costs(X, X, p) ** (1 if p == np.inf else 1 / p)
    assert_allclose(one, by_definition(distances, labels), atol=1e-12)


def measured(X, labels, weights=None, prune=True):
    data = read_data(X, Measuring(), weights)
    names, labels = read_labels(labels, len(labels))
    groups = Groups(data, labels, len(names), kernels.Team(2))
    return kernels.mean_distances(groups.to_means(), labels, data.weights, prune)


@given(problems(most_rows=1200, widths=(1, 2, 5, 9, 17), most_clusters=8))
def test_the_bounds_change_no_bit(problem):
    X, k, weights = problem
    labels, weights = assign(X, X[:k]), None if weights is None else weights + 1e-3
    if len(set(labels)) > 1:
        assert_array_equal(
            measured(X, labels, weights)[:2], measured(X, labels, weights, False)[:2]
        )


@pytest.mark.parametrize(("d", "k", "spread", "share"), [(2, 40, 30, 0.1), (32, 8, 1, 0.4)])
def test_most_pairs_are_spared(rng, d, k, spread, share):
    X = blobs(rng, 4000, d, k, spread)
    assert measured(X, kmeans(X, k, random_state=0).labels)[2] < share * len(X) ** 2


@pytest.mark.parametrize(
    ("metric", "sparse"),
    [("euclidean", 0), ("euclidean", 1), ("manhattan", 0), ("cosine", 0), ("cosine", 1)],
)
def test_scikit_learns_values_and_draws(rng, metric, sparse):
    theirs = pytest.importorskip("sklearn.metrics")
    X = blobs(rng, 400, 20, 5) * (rng.random((400, 20)) < 0.3)
    X[:7], X[7:12] = 0, X[12]
    labels = np.array(list("abcde"))[rng.integers(5, size=400)]
    labels[20] = "z"
    X = pytest.importorskip("scipy.sparse").csr_array(X) if sparse else X
    for name, options in [("samples", {}), ("score", {"sample_size": 99, "random_state": 3})]:
        ours = silhouette_samples if name == "samples" else silhouette_score
        wanted = getattr(theirs, f"silhouette_{name}")(X, labels, metric=metric, **options)
        assert_allclose(ours(X, labels, metric=metric, **options), wanted, atol=1e-8)


def test_close_sparse_rows_far_from_the_origin_lose_no_digits(rng):
    X, labels = blobs(rng, 100, 3, 3) + 1e9, rng.integers(3, size=100)
    sparse = pytest.importorskip("scipy.sparse").csr_array(X)
    assert_allclose(silhouette_samples(sparse, labels), silhouette_samples(X, labels), atol=1e-12)


def test_rows_of_one_direction_tie_under_cosine():
    X = np.outer(np.arange(1, 7), [0.1, 0.7, 0.3])
    assert not silhouette_samples(X, [0, 0, 0, 1, 1, 1], metric="cosine").any()


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_weights_in_a_summary(rng, metric):
    X, labels, weights = rng.normal(size=(60, 3)), rng.integers(3, size=60), rng.random(60)
    unit = X / np.linalg.norm(X, axis=1, keepdims=True)
    distances = 1 - unit @ unit.T if metric == "cosine" else np.sqrt(costs(X, X))
    wanted = np.average(by_definition(distances, labels, weights), weights=weights)
    found = summarize(X, labels, sample_weight=weights, metric=metric).silhouette
    assert found == pytest.approx(wanted)


@pytest.mark.unsanitized
def test_memory_is_a_few_numbers_a_row(rng):
    X = rng.integers(256, size=(12_000, 64), dtype=np.uint8)
    labels = np.arange(len(X)) % 300
    peak = peak_memory(lambda: silhouette_samples(X, labels, n_threads=2))
    assert peak < X.nbytes + 64 * len(X) + 2**20


@pytest.mark.parametrize(
    ("X", "labels", "options", "message"),
    [
        ([[0], [np.nan], [2]], [0, 0, 1], {}, "row 1"),
        ([[0], [1e200], [2]], [0, 0, 1], {}, "too large"),
        ([[0], [1e-200], [5e-200]], [0, 0, 1], {}, "too small"),
        ([[0], [1], [2]], [0, 1], {}, "X has 3 rows"),
        ([[0], [1], [2]], [0, np.nan, 1], {}, "missing value at row 1"),
        ([[0], [1], [2]], ["a", None, "b"], {}, "none missing"),
        ([[0], [1], [2]], [0, 0, 1], {"metric": "precomputed"}, "must be one of"),
        ([[0], [1], [2]], [0, 0, 1], {"sample_size": 0}, "sample_size"),
    ],
)
def test_refusals(X, labels, options, message):
    with pytest.raises(ValueError, match=message):
        silhouette_score(X, labels, **options)
