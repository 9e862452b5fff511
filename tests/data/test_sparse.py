"""Sparse input: the dense result, with no dense copy."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import sklearn.cluster
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from reference import assert_consistent, assert_nearest, costs, peak_memory, problems
from sklearn.feature_extraction.text import TfidfTransformer

from kmeans_core import KMeans, MiniBatchKMeans, assign, kmeans, kmeans_plusplus


def topics(rng, n=600, d=300):
    """Rows of a few positive values, mostly in the columns of their topic."""
    X = rng.random((n, d)) * (rng.random((n, d)) < 0.02)
    X += rng.random((n, d)) * (np.arange(d) % 30 == rng.integers(6, size=(n, 1)))
    return X


@given(problems(most_rows=900, most_clusters=70), st.sampled_from([0.05, 0.3, 1]))
@pytest.mark.filterwarnings("ignore:Number of distinct")
def test_labels_and_inertia_are_exact_for_any_number_of_threads(problem, density):
    X, k, weights = problem
    X = X * (np.random.default_rng(k).random(X.shape) < density)
    X = X.astype(np.float32) if X.dtype == np.float16 else X  # SciPy has no float16
    one, three = (
        kmeans(sp.csr_array(X), k, sample_weight=weights, random_state=0, max_iter=6, n_threads=t)
        for t in (1, 3)
    )
    assert_consistent(X, one, weights)
    assert_array_equal(one.labels, assign(X, one.centers))
    assert_array_equal(one.centers, three.centers)
    assert one.inertia == three.inertia


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("dtype", ["f8", "f4"])
@pytest.mark.parametrize("options", [{}, {"init": "random", "n_init": 2}, {"max_samples": 200}])
def test_the_dense_fit(rng, metric, dtype, options):
    X, weights = topics(rng).astype(dtype), rng.random(600)
    X[5] = 0
    dense, sparse = (
        KMeans(9, metric=metric, random_state=0, **options).fit(held, sample_weight=weights)
        for held in (X, sp.csr_matrix(X))
    )
    assert_array_equal(sparse.labels_, dense.labels_)
    assert (sparse.n_iter_, sparse.cluster_centers_.dtype) == (dense.n_iter_, dtype)
    assert_allclose(sparse.cluster_centers_, dense.cluster_centers_, rtol=1e-6)
    assert_allclose(dense.score(sp.csr_array(X)), dense.score(X), rtol=1e-12)
    assert_allclose(dense.transform(sp.csr_array(X)), dense.transform(X), rtol=1e-6)


def scrambled(X):
    """Each value stored as two halves, with the columns of a row in falling order."""
    X = sp.csr_array(X[:, ::-1])
    parts = np.repeat(X.data / 2, 2), np.repeat(X.shape[1] - 1 - X.indices, 2), X.indptr * 2
    return sp.csr_array(parts, X.shape)


def with_stale_flags(X):
    X = sp.csr_array(X[:, ::-1])
    assert X.has_canonical_format
    X.indices[:] = X.shape[1] - 1 - X.indices
    return X


def with_long_indices(X):
    X = sp.csr_array(X)
    X.indices, X.indptr = X.indices.astype("i8"), X.indptr.astype("i8")
    return X


FORMATS = [sp.csc_matrix, sp.coo_array, sp.lil_array, sp.dok_matrix, sp.bsr_array]


@pytest.mark.parametrize("make", [*FORMATS, scrambled, with_stale_flags, with_long_indices])
def test_every_storage_gives_the_same_bits_and_is_left_alone(rng, make):
    X = topics(rng, 200)
    held, untouched = make(X), make(X)
    result, wanted = kmeans(held, 5, random_state=0), kmeans(sp.csr_array(X), 5, random_state=0)
    assert_array_equal(result.centers, wanted.centers)
    assert result.inertia == wanted.inertia
    for name in {"data", "indices", "indptr"} & vars(held).keys():
        assert_array_equal(getattr(held, name), getattr(untouched, name))


def test_broken_matrices_and_other_metrics_are_refused():
    for name, place, value in (
        ("indices", 1, 3),
        ("indices", 1, -1),
        ("indptr", 1, 9),
        ("indptr", 3, 9),
    ):
        X = sp.csr_array(np.eye(3))
        getattr(X, name)[place] = value
        with pytest.raises(ValueError, match="broken sparse matrix"):
            kmeans(X, 2)
    with pytest.raises(ValueError, match="Sparse input does not support the manhattan"):
        kmeans(sp.eye_array(3), 2, metric="manhattan")


@pytest.mark.parametrize("Estimator", [KMeans, MiniBatchKMeans])
def test_wide_data_is_never_made_dense(rng, Estimator):
    X = sp.random_array((20_000, 50_000), density=1e-4, format="csr", rng=rng)

    def every_call():
        model = Estimator(3, random_state=0, max_iter=3, n_threads=2).fit(X)
        model.predict(X), model.transform(X), model.score(X)

    assert peak_memory(every_call) < 50 * 2**20  # 8 GB if dense


def test_a_frame_of_sparse_columns(rng):
    X = topics(rng, 200, 60)
    held = pd.DataFrame(X).add_prefix("word").astype(pd.SparseDtype(float, 0))
    model, wanted = (KMeans(4, random_state=0).fit(data) for data in (held, sp.csr_array(X)))
    assert model.inertia_ == wanted.inertia_
    assert model.feature_names_in_[-1] == "word59"


def test_sparse_starts_and_seeds(rng):
    X = sp.csr_array(topics(rng))
    centers, rows = kmeans_plusplus(X, 8, random_state=0)
    assert_array_equal(rows, sklearn.cluster.kmeans_plusplus(X, 8, random_state=0)[1])
    assert_array_equal(centers, X[rows].toarray())
    wanted = kmeans(X, 8, init=centers).labels
    assert_array_equal(kmeans(X, 8, init=X[rows]).labels, wanted)
    assert_array_equal(kmeans(X, 8, init=lambda X, k, random_state: X[rows]).labels, wanted)
    assert_array_equal(KMeans.from_centers(X[rows]).predict(X), assign(X, centers))


def test_transform_is_exact_far_from_the_origin(rng):
    X = topics(rng, 50, 40)
    X[:, 3] += 1e7
    distances = KMeans.from_centers(X[:4]).transform(sp.csr_array(X))
    assert_allclose(distances, np.sqrt(costs(X, X[:4])), rtol=1e-9, atol=0)


def test_news_text_gets_scikit_learns_clusters(shared):
    X = TfidfTransformer().fit_transform(sp.load_npz(shared / "data/reuters_counts.npz"))
    ours = KMeans(20, random_state=0).fit(X)
    theirs = sklearn.cluster.KMeans(20, random_state=0).fit(X)
    assert (ours.labels_ == theirs.labels_).mean() > 0.99
    assert_allclose(ours.inertia_, theirs.inertia_, rtol=1e-4)
    assert_nearest(X[:50].toarray(), ours.cluster_centers_, ours.labels_[:50])


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("store", [np.asarray, sp.csr_array])
def test_a_row_alone_is_labelled_as_among_many(rng, metric, store):
    X, centers = rng.integers(3, size=(400, 9)) * 0.1, rng.integers(1, 3, size=(40, 9)) * 0.1
    X[0] = 0  # and the other rows have many ties
    labels, distances = assign(store(X), centers, metric=metric, return_distances=True)
    for i, row in enumerate(X):
        alone = assign(store(row[None]), centers, metric=metric, return_distances=True)
        assert alone[0] == labels[i]
        assert_allclose(alone[1], distances[i], rtol=1e-12)
