import inspect
import json

import numpy as np
import pytest
import scipy.sparse
import sklearn.cluster
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from reference import assert_consistent, blobs, problems
from sklearn.utils.estimator_checks import check_estimator

from kmeans_core import BisectingKMeans, Clustering, load


@pytest.mark.filterwarnings("ignore")
def test_scikit_learns_checks():
    failed = {
        each["check_name"]
        for each in check_estimator(BisectingKMeans(2), on_fail=None)
        if each["status"] == "failed"
    }
    # scikit-learn's own fails these too: repeated rows change the random draws.
    assert all("sample_weight_equivalence" in name for name in failed), failed


def test_it_has_scikit_learns_parameters():
    theirs = inspect.signature(sklearn.cluster.BisectingKMeans).parameters
    assert (
        BisectingKMeans().get_params().items() >= {n: p.default for n, p in theirs.items()}.items()
    )


@pytest.mark.parametrize("init", ["random", "k-means++"])
@pytest.mark.parametrize("strategy", ["biggest_inertia", "largest_cluster"])
@pytest.mark.parametrize("store", [np.asarray, scipy.sparse.csr_array])
def test_narrow_rows_get_scikit_learns_centres(rng, init, strategy, store):
    X = store(blobs(rng, 3000, 4, 9, spread=2))
    options = {
        "init": init,
        "bisecting_strategy": strategy,
        "random_state": 1,
        "tol": 0,
        "n_init": 2,
    }
    ours, theirs = (
        kind(7, **options).fit(X) for kind in (BisectingKMeans, sklearn.cluster.BisectingKMeans)
    )
    assert_allclose(ours.cluster_centers_, theirs.cluster_centers_, atol=1e-9)
    assert ours.inertia_ <= theirs.inertia_ * (1 + 1e-12)


@pytest.mark.filterwarnings("ignore:Number of distinct clusters")
@given(problems(most_rows=5000), st.sampled_from(["euclidean", "cosine"]))
def test_labels_are_exact_and_no_thread_changes_a_bit(problem, metric):
    X, k, weights = problem
    X = X.copy()
    X[0 if weights is None else weights.argmax(), 0] = 1
    model, twin = (
        BisectingKMeans(k, metric=metric, random_state=0, n_threads=n).fit(X, None, weights)
        for n in (1, 3)
    )
    assert_array_equal(model.cluster_centers_, twin.cluster_centers_)
    assert_array_equal(model.labels_, model.predict(X))
    if metric == "euclidean":
        result = Clustering(model.cluster_centers_, model.labels_, model.inertia_, 0, "labels")
        assert_consistent(X, result, weights)


def test_equal_starts_and_a_fill_value():
    X = np.float32([[0]] * 500 + [[1], [9.96921e36]])
    assert BisectingKMeans(3, random_state=0).fit(X).inertia_ == 0
    with pytest.warns(Warning, match="only 3 distinct"):
        BisectingKMeans(4, random_state=0).fit(X)


def test_saving_and_refusals(rng, tmp_path):
    X = rng.random((50, 2))
    model = BisectingKMeans(3, bisecting_strategy="largest_cluster").fit(X)
    model.save(tmp_path / "model")
    assert load(tmp_path / "model").get_params() == model.get_params()
    with np.load(tmp_path / "model") as file:
        assert json.loads(file["header"].item())["version"] == 2
    for name, value in {"init": X[:2], "metric": "manhattan", "algorithm": "hierarchical"}.items():
        with pytest.raises(ValueError, match=name):
            BisectingKMeans(2, **{name: value}).fit(X)


def test_sparse_timestamps_and_vanishing_squares(rng):
    X = blobs(rng, 3000, 8, 20, spread=6)
    X[:, 0] += 1e9
    dense, sparse = (
        BisectingKMeans(20, random_state=0).fit(A) for A in (X, scipy.sparse.csr_array(X))
    )
    assert_allclose(sparse.inertia_, dense.inertia_, rtol=0.01)
    with pytest.raises(ValueError, match="too small"):
        BisectingKMeans(5).fit(rng.normal(size=(100, 32)) * 1e-170)
