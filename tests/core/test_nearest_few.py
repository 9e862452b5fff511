"""assign(n_nearest=m), against a stable sort of all the distances."""

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from reference import SHAPES, costs, peak_memory, picker

from kmeans_core import assign


@given(st.integers(0, 2**32 - 1))
def test_any_rows_get_their_nearest_in_order(seed):
    rng = np.random.default_rng(seed)
    pick = picker(rng)
    n, d, k = pick(1, 7, 33, 300, 2100), pick(1, 3, 8, 20, 50), pick(1, 2, 9, 40, 130, 1100)
    n, m, p = min(n, 300_000 // k), min(k, pick(1, 2, 8, 40, k)), pick(2, 2, 2, 1, 3, np.inf)
    shape = pick(*sorted(SHAPES))
    values = SHAPES[shape](rng, n + k, d).astype(pick("f4", "f8"))
    X, centers = values[:n], values[n:]
    held = pick(X, np.asfortranarray(X), scipy.sparse.csr_array(X) if p == 2 else X)
    options = {"metric": "minkowski", "p": p, "n_threads": pick(1, 3)}
    labels, distances = assign(held, centers, n_nearest=m, return_distances=True, **options)
    assert labels.shape == (n, m)
    assert_array_equal(labels[:, 0], assign(X, centers, **options))
    true = costs(X.astype("f8"), centers.astype("f8"), p)
    order = true.argsort(axis=1, kind="stable")[:, :m]
    wanted = np.take_along_axis(true, order, 1)
    assert_allclose(np.take_along_axis(true, labels, 1), wanted, rtol=1e-13)
    assert_allclose(distances, wanted ** (1 / p if p < np.inf else 1), rtol=1e-11)
    assert (np.diff(np.sort(labels), axis=1) > 0).all()
    if shape == "ties":
        assert_array_equal(labels, order)


def test_many_ties_in_several_parts(rng):
    X, centers = rng.integers(2, size=(3000, 6)), rng.integers(2, size=(2500, 6))
    wanted = costs(X[:50], centers).argsort(axis=1, kind="stable")[:, :60]
    assert_array_equal(assign(X, centers, n_nearest=60)[:50], wanted)


def test_cosine_and_its_zero_rows():
    X, centers = [[3, 0], [0, 0]], [[0, 2], [1, 1], [5, 0]]
    labels, distances = assign(X, centers, n_nearest=2, metric="cosine", return_distances=True)
    assert labels.tolist() == [[2, 1], [0, 1]]
    assert_allclose(distances, [[0, 1 - 0.5**0.5], [1, 1]])


def test_out_and_dask(rng):
    X, centers, out = rng.random((90, 3)), rng.random((7, 3)), np.empty((90, 3), np.int32)
    assert assign(X, centers, n_nearest=3, out=out) is out
    lazy = pytest.importorskip("dask.array").from_array(X, (40, 3))
    assert_array_equal(assign(lazy, centers, n_nearest=3).compute(), out)
    distances = assign(lazy, centers, n_nearest=3, return_distances=True)[1].compute()
    assert_array_equal(distances, assign(X, centers, n_nearest=3, return_distances=True)[1])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_nearest": 4}, "from 1 to 3"),
        ({"n_nearest": 0}, "from 1 to 3"),
        ({"n_nearest": 2, "out": np.empty(3, np.int32)}, r"shape \(3, 2\)"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(ValueError, match=message):
        assign(np.eye(3), np.eye(3), **options)


def test_a_missing_value_is_named(rng):
    X = rng.random((100, 9))
    X[70, 4] = np.nan
    with pytest.raises(ValueError, match="row 70, column 4"):
        assign(X, X[:50], n_nearest=3)


@pytest.mark.unsanitized
def test_there_is_no_matrix_of_rows_by_centres(rng):
    X = rng.random((20_000, 8))
    peak = peak_memory(lambda: assign(X, X[:5000], n_nearest=8, n_threads=2))
    assert peak < 3e6
