"""Inputs stay as they are, and working memory stays within X plus 64 bytes a row."""

import subprocess
import sys

import numpy as np
import pytest
import scipy.sparse
from reference import peak_memory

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
    peak = peak_memory(
        lambda: kmeans_core.kmeans(X, k, max_iter=3, random_state=0, n_threads=THREADS, **options)
    )
    centers = 8 * k * max(d, 8)
    assert 8 * n < peak <= X.nbytes + 64 * n + 5 * THREADS * centers + 2**20
    np.testing.assert_array_equal(X, before)


@pytest.mark.parametrize(
    ("store", "d"), [(np.asarray, 2), (np.asarray, 5), (scipy.sparse.csr_array, 2)]
)
def test_a_thread_adds_only_a_few_copies_of_many_centres(rng, store, d):
    X, k = rng.random((30_000, d), dtype="f4"), 15_000

    def peak(threads):
        options = {"init": X[:k], "max_iter": 1, "empty": "keep", "n_threads": threads}
        return peak_memory(lambda: kmeans_core.kmeans(store(X), k, **options))

    assert (peak(5) - peak(1)) / 4 < 3 * X[:k].nbytes + 2**18


@pytest.mark.unsanitized
@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_the_optimum_of_one_column_keeps_to_the_budget_in_resident_memory():
    code = """if True:
        import numpy as np, kmeans_core
        def resident(field):
            return 1024 * int(open("/proc/self/status").read().split(field + ":")[1].split()[0])
        X = np.random.default_rng(0).standard_normal((2_000_000, 1), dtype="f4")
        before = resident("VmRSS")
        kmeans_core.kmeans(X, 8, refine=True, random_state=0, n_threads=2)
        print((resident("VmHWM") - before) / len(X))
    """
    assert 8 < float(subprocess.check_output([sys.executable, "-P", "-c", code])) <= 4 + 64
