"""Inputs stay as they are, and working memory stays within X plus 64 bytes a row."""

import tracemalloc

import numpy as np
import pytest

import kmeans_core

THREADS = 2


@pytest.mark.parametrize(
    ("n", "d", "dtype", "k"),
    [
        (250_000, 2, "f8", 6000),
        (300_000, 1, "u1", 20),
        (300_000, 3, "f4", 20),
        (300_000, 4, "u1", 300),
        (200_000, 10, "f4", 300),
        (60_000, 100, "u1", 1000),
        (60_000, 100, "f2", 1000),
        (30_000, 600, "f4", 200),
    ],
)
@pytest.mark.parametrize("hard", [False, True], ids=["plain", "weights, restarts, refills"])
def test_a_fit_keeps_to_its_budget(rng, n, d, dtype, k, hard):
    X = (rng.random((n, d), dtype="f4") * 255).astype(dtype)
    options = {}
    if hard:
        starts = [np.vstack([X[: k - 1], np.full((1, d), 1e4)]), X[-k:]]
        options = {
            "sample_weight": np.ones(n, "f4"),
            "n_init": 2,
            "init": lambda *_, **__: starts.pop(),
        }
    before = X.copy()
    tracemalloc.start()  # the kernels allocate through NumPy, so this sees them
    try:
        kmeans_core.kmeans(X, k, max_iter=3, random_state=0, n_threads=THREADS, **options)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    centers = 8 * k * max(d, 8)
    assert 8 * n < peak <= X.nbytes + 64 * n + 5 * THREADS * centers + 2**20
    np.testing.assert_array_equal(X, before)
