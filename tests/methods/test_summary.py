"""summarize against plain NumPy, and what it prints."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reference import blobs, costs

from kmeans_core import kmeans, silhouette_samples, summarize


@pytest.fixture
def X(rng):
    return blobs(rng, 300, 5, 4) * (rng.random((300, 5)) < 0.8)


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize("weighted", [False, True])
def test_the_numbers(rng, X, sparse, weighted):
    labels, weights = rng.choice([-1, 3, 40], len(X)), rng.integers(3, size=len(X))
    rows = pytest.importorskip("scipy.sparse").csr_array(X) if sparse else X
    summary = summarize(rows, labels, sample_weight=weights if weighted else None)
    weights = weights if weighted else np.ones(len(X), int)
    every = X.repeat(weights, axis=0)
    groups = [every[labels.repeat(weights) == label] for label in (-1, 3, 40)]
    means = np.array([group.mean(0) for group in groups])
    assert_array_equal((summary.clusters, summary.sizes), np.unique(labels, return_counts=True))
    assert_allclose(summary.centers, means)
    assert_allclose(summary.costs, [group.var(0).sum() * len(group) for group in groups])
    assert_allclose(summary.contrasts, (means - every.mean(0)) / every.std(0))
    between = sum(len(g) * np.square(g.mean(0) - every.mean(0)).sum() for g in groups)
    assert summary.explained == pytest.approx(between / (every.var(0).sum() * len(every)))
    eligible = (labels[:, None] == summary.clusters) & (weights[:, None] > 0)
    assert_array_equal(summary.typical_rows, np.where(eligible, costs(X, means), np.inf).argmin(0))


@pytest.mark.parametrize(
    "options",
    [{}, {"metric": "cosine"}, {"metric": "manhattan"}, {"metric": "minkowski", "p": np.inf}],
    ids=str,
)
def test_it_agrees_with_a_fit(X, options):
    X[0] = 0
    fit = kmeans(X, 4, tol=0, random_state=0, **options)
    summary, values = (
        summarize(X, fit.labels, **options),
        silhouette_samples(X, fit.labels, **options),
    )
    assert_allclose(summary.centers, fit.centers, atol=1e-12)
    assert summary.inertia == pytest.approx(fit.inertia)
    assert summary.explained == pytest.approx(1 - fit.inertia / kmeans(X, 1, **options).inertia)
    assert_allclose(summary.silhouettes, [values[fit.labels == j].mean() for j in range(4)])
    assert summary.silhouette == pytest.approx(values.mean())


def test_sparse_rows_under_cosine(rng, X):
    labels, sparse = rng.integers(3, size=len(X)), pytest.importorskip("scipy.sparse").csr_array(X)
    ours, dense = (summarize(rows, labels, metric="cosine") for rows in (sparse, X))
    assert_allclose(ours.contrasts, dense.contrasts)


def test_a_sample_is_declared_and_has_every_cluster(rng):
    X = np.vstack([blobs(rng, 5000, 2, 3), [[90, 90], [91, 90]]])
    labels = kmeans(X, 4, refine=True, random_state=0).labels
    whole, sampled = (summarize(X, labels, sample_size=size) for size in (None, 800))
    assert_allclose(sampled.silhouettes, whole.silhouettes, atol=0.05)
    assert f"sample of {sampled.silhouette_rows} rows" in " ".join(str(sampled).split())
    assert "sample" not in str(whole)


def test_the_printout(monkeypatch):
    frame = pytest.importorskip("pandas").DataFrame(
        {"<b>age": [20, 22, 60, 62, 61], "工资": [5.0, 6, 5, 6, 5.5], "same": 0.1}
    )
    summary = summarize(frame, ["young", "young", "old", "old", "old"])
    assert summary.typical_rows.tolist() == [4, 0]
    assert [list(traits) for traits in summary.traits()] == [["<b>age"]] * 2
    monkeypatch.setenv("COLUMNS", "80")
    lines = str(pickle.loads(pickle.dumps(summary))).splitlines()
    assert lines[0] == "2 clusters of 5 rows: 99.7% of the variation explained; silhouette 0.96"
    assert "cluster  <b>age   工资    same" in lines
    assert "  young   21.00  5.500  0.1000" in lines
    assert "  young  low <b>age (-1.2)" in lines
    assert "&lt;b&gt;age" in summary._repr_html_()
    assert "<b>" not in summary._repr_html_()


@pytest.mark.parametrize(("d", "k"), [(1, 1), (13, 3), (50, 12), (500, 2), (3, 200)])
def test_any_shape_fits_the_terminal(rng, monkeypatch, d, k):
    monkeypatch.setenv("COLUMNS", "72")
    names = [f"a measurement {i}" for i in range(d)]
    summary = summarize(rng.normal(size=(400, d)), np.arange(400) % k, columns=names)
    assert max(map(len, str(summary).splitlines())) <= 72
    assert all(name in str(summary) for name in names) == (d <= 60)
    assert summary._repr_html_().count("<table") == 2


def test_a_cluster_without_weight_has_no_centre():
    summary = summarize([[0], [1], [5], [6], [9]], [0, 0, 1, 1, 2], sample_weight=[1, 1, 1, 1, 0])
    assert_array_equal(summary.centers, [[0.5], [5.5], [np.nan]])
    assert "nan" not in str(summary)


def test_given_centres_keep_their_numbers_and_may_be_empty():
    summary = summarize([[0], [1], [5], [7]], [0, 0, 2, 2], centers=[[1], [99], [5]])
    assert (summary.sizes.tolist(), summary.costs.tolist()) == ([2, 0, 2], [1, 0, 4])
    assert summary.typical_rows.tolist() == [1, -1, 2]
    assert "nan" not in str(summary) + summary._repr_html_()
    with pytest.raises(ValueError, match="labels must be 0 to 0"):
        summarize([[0], [1]], [0, 1], centers=[[1]])


def test_mistakes_are_named(X):
    with pytest.raises(ValueError, match=r"a label for each row.*got one Clustering"):
        summarize(X, kmeans(X, 2))
    with pytest.raises(ValueError, match="5 columns"):
        summarize(X, np.zeros(len(X)), columns=["a"])
    X[7, 2] = np.nan
    with pytest.raises(ValueError, match="row 7"):
        summarize(X, np.zeros(len(X)))


def test_a_clustering_has_a_short_repr():
    assert repr(kmeans([[0], [2], [9]], 2, init=[[0], [9]])) == (
        "Clustering(2 x 1 centers, 3 labels, sizes [2, 1], inertia=2, n_iter=2, "
        "stop_reason='labels')"
    )
    assert "sizes 1 to 1," in repr(kmeans(np.eye(40), 40))
