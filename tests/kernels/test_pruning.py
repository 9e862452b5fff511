"""Screens and searches must go on ruling centres out. Work is counted here, and never timed.

Each limit is at least twice what any x86 build needs, and far below no pruning at all.
"""

import numpy as np
import pytest
import scipy.sparse
from reference import blobs

from kmeans_core import info
from kmeans_core._core.backend import kernels
from kmeans_core._core.data import read_data
from kmeans_core._core.engine import LocalEngine
from kmeans_core._core.lloyd import lloyd
from kmeans_core._core.predict import label_rows
from kmeans_core._core.prepared import Prepared
from kmeans_core._data.options import Options
from kmeans_core._methods.seeding import plusplus_rows

N = 12_000


def sparse(X):
    return scipy.sparse.csr_array(X * (abs(X) > 1.5))


# Columns, clusters, how the rows are held, the metric, and the most keys in the later iterations
# as a share of all pairs.
JOBS = {
    "boxes": (2, 100, np.float64, "euclidean", 0.1),
    "floats, one bound": (4, 20, np.float32, "euclidean", 0.4),
    "integers, one bound": (20, 40, np.float64, "euclidean", 0.4),
    "a bound for each centre": (200, 10, np.float32, "euclidean", 0.1),
    "bounds by group": (100, 300, np.float32, "euclidean", 0.4),
    "several parts": (40, 1100, np.float32, "euclidean", 0.3),
    "bytes": (64, 80, lambda X: (X * 4).astype(np.int8), "euclidean", 0.4),
    "column-major": (30, 40, np.asfortranarray, "euclidean", 0.4),
    "far from the origin": (30, 40, lambda X: X + 1e9, "euclidean", 0.4),
    "cosine": (30, 40, np.float32, "cosine", 0.4),
    "manhattan": (12, 20, np.float64, "manhattan", 0.4),
    "sparse": (300, 40, sparse, "euclidean", 0.6),
}


@pytest.fixture(params=JOBS)
def job(request, rng):
    d, k, hold, metric, most_keys = JOBS[request.param]
    options = Options(metric=metric, tol=0, max_iter=10, n_threads=1)
    return read_data(hold(blobs(rng, N, d, k, spread=7 / d**0.4)), options), k, options, most_keys


def test_a_fit_measures_few_rows_and_skips_most_keys(job):
    data, k, options, most_keys = job
    engine = LocalEngine(data, k, options)
    centers = data.as_centers(plusplus_rows(engine, k, np.random.RandomState(0)))
    work = engine.work
    keys, in_vain = work()
    assert keys > 0
    assert in_vain < N * (1 + 0.03 * k)
    lloyd(engine, centers, Options(metric=options.metric, max_iter=2))
    before, passes = np.array(work()), []
    lloyd(engine, centers, Options(tol=0, max_iter=10, callback=lambda _: passes.append(1)))
    keys, measured = (work() - before) / len(passes)
    assert keys < most_keys * N * k
    assert measured < 0.2 * N


def test_one_pass_measures_few_rows(job):
    data, k, options, _ = job
    centers = data.as_centers(np.arange(k))
    prepared = Prepared(data, k, options, one_pass=True)
    search = prepared.search(prepared.exact())
    search.label(centers)
    keys, measured = prepared.screen.work()
    assert keys > 0
    # On AVX-VNNI, with few centres, the close calls of int8 cost less than finer codes would.
    stays_coarse = k <= 10 and info()["instruction_set"] == "avxvnni"
    assert measured < (0.15 if stays_coarse else 0.01) * N * k
    np.testing.assert_array_equal(search.labels, label_rows(data, centers, options).labels)


def test_one_float32_row_meets_few_centres_exactly(rng):
    centers, labels = rng.normal(size=(1000, 64)).astype(np.float32), np.empty(1, np.int32)
    row = kernels.Rows(rng.normal(size=(1, 64)).astype(np.float32))
    assert 0 < kernels.nearest_directly(row, kernels.Rows(centers), 2, labels, None) < 30


def precision_after_a_fit(X, k):
    options = Options(max_iter=3, n_threads=1)
    engine = LocalEngine(read_data(X, options), k, options)
    lloyd(engine, X[plusplus_rows(engine, k, np.random.RandomState(0))], options)
    return engine._prepared.screen.precision


def test_float64_is_for_groups_far_apart_and_not_for_ties(rng):
    far = rng.normal(size=(N, 24)) + 1.7e9 * (np.arange(N) % 2)[:, None]
    assert precision_after_a_fit(far, 200) == kernels.Precision.DOUBLE_CODES
    ties = np.eye(100)[rng.integers(100, size=(3, N))].sum(0)
    assert precision_after_a_fit(ties, 200) < kernels.Precision.DOUBLE_CODES


def test_a_projection_is_kept_only_where_it_leaves_few_pairs(rng):
    def screen_after_a_pass(X):
        prepared = Prepared(read_data(X, Options()), 1000, Options(), one_pass=True)
        prepared.search(prepared.exact()).label(X[:1000])
        return prepared.screen

    noise = rng.normal(size=(N, 256))
    assert screen_after_a_pass(noise).n_axes == 0
    screen = screen_after_a_pass(noise[:, :8] @ noise[:8] + noise / 10)
    assert screen.n_axes > 0
    assert 0 < screen.whole_keys() < 5 * N


def test_a_projection_rests_while_the_centres_defeat_it(rng):
    X = rng.normal(size=(N, 8)) @ rng.normal(size=(8, 256))
    options = Options(n_threads=1)
    prepared = Prepared(read_data(X, options), 1000, options, one_pass=True)
    search = prepared.search(prepared.exact())

    def pairs_in_doubt(centers):
        before = prepared.screen.whole_keys()
        search.label(centers)
        return prepared.screen.whole_keys() - before

    assert 0 < pairs_in_doubt(rng.normal(size=(1000, 256)) * 3) < 100 * N
    assert N / 100 < pairs_in_doubt(X[:1000] + 0.1) < 5 * N


def test_a_fill_value_does_not_defeat_a_projection(rng):
    X = rng.normal(size=(N, 8)) @ rng.normal(size=(8, 256))
    X[::100, 3] = 1e20
    prepared = Prepared(read_data(X, Options()), 1000, Options(), one_pass=True)
    prepared.search(prepared.exact()).label(X[:1000])
    assert prepared.screen.n_axes > 0
    assert prepared.screen.whole_keys() < 20 * N


def test_the_nearest_few_measure_few_others(rng):
    """Wide noise is the hard case: all the centres are about equally far."""
    data, k, m = read_data(rng.standard_normal((4000, 384), np.float32), Options()), 512, 8
    prepared = Prepared(data, k, Options(), one_pass=True)
    search = kernels.NearestFew(
        prepared.screen, prepared.exact(), m, np.empty((data.n, m), np.int32), None
    )
    search.label(rng.standard_normal((k, 384), np.float32))
    assert prepared.screen.work()[1] < 4 * m * data.n
