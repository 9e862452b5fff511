"""Sparse rows with mostly empty columns are fitted on the others, to the same result."""

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from reference import peak_memory

from kmeans_core import assign, kmeans
from kmeans_core._methods import fit as fit_module


def hashed(rng, d):
    X = scipy.sparse.random_array((600, 300), density=0.03, format="csr", rng=rng)
    columns = np.sort(rng.choice(d, 300, replace=False))
    return scipy.sparse.csr_array((X.data, columns[X.indices], X.indptr), shape=(600, d))


@pytest.mark.parametrize(
    "options", [{}, {"metric": "cosine"}, {"init": "random", "tol": 300.0}, {"init": "k-means||"}]
)
def test_the_fit_is_that_of_all_columns(rng, options, monkeypatch):
    X = hashed(rng, 9001)
    before = X.copy()
    narrowed = kmeans(X, 7, random_state=0, **options)
    monkeypatch.setattr(fit_module, "narrow", lambda *_: None)
    whole = kmeans(X, 7, random_state=0, **options)
    assert narrowed.n_iter == whole.n_iter
    assert_array_equal(narrowed.labels, whole.labels)
    assert_allclose(narrowed.centers, whole.centers, rtol=1e-15)
    metric = options.get("metric", "euclidean")
    assert_array_equal(assign(X, narrowed.centers, metric=metric), narrowed.labels)
    assert_array_equal(X.indices, before.indices)
    assert_array_equal(X.data, before.data)


@pytest.mark.parametrize("init", ["k-means++", "k-means||"])
def test_watching_changes_no_bit(rng, init):
    X, seen = hashed(rng, 2**18), []
    plain = kmeans(X, 3, init=init, random_state=0)
    watched = kmeans(X, 3, init=init, random_state=0, history=True, callback=seen.append)
    assert (watched.inertia, watched.n_iter) == (plain.inertia, plain.n_iter)
    for state in watched, watched.history[-1], seen[-1]:
        assert_array_equal(state.centers, plain.centers)


def test_only_the_result_is_as_wide_as_the_data(rng):
    X = hashed(rng, 2**20)
    center_bytes = 8 * X.shape[1] * X.dtype.itemsize
    assert peak_memory(lambda: kmeans(X, 8, random_state=0)) < 1.5 * center_bytes


def test_an_error_names_the_callers_column(rng):
    X = hashed(rng, 9001)
    X.data[0] = np.nan
    with pytest.raises(ValueError, match=f"column {X.indices[0]}"):
        kmeans(X, 3)
