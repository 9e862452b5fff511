"""No screen, search or thread count changes a bit: each one, forced on, against none."""

from unittest.mock import patch

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from reference import assert_consistent, problems

import kmeans_core
from kmeans_core import _engine, _strategy
from kmeans_core._backend import kernels
from kmeans_core._input import read_data
from kmeans_core._options import Options

pytestmark = pytest.mark.filterwarnings("ignore:Number of distinct clusters")


def forced(precision=None, groups=0, boxes=False, room=2**40, part=32):
    """A Strategy that makes these choices. No groups means no bounds."""

    class Forced:
        def __init__(self, data, k, options):
            rows, self.p, self.threads = data.rows, options.power, options.n_threads or 1
            if precision is None:
                self.screen = kernels.Screen(rows, self.p, self.threads)
            elif rows.sparse:
                self.screen = kernels.SparseScreen(rows, self.threads)
            else:
                self.screen = kernels.DenseScreen(
                    rows, self.p, self.threads, precision, room, False
                )
            self.screen.part = part  # so that few centres make several parts
            self.boxes = kernels.Boxes(self.screen) if boxes else None

        def search(self, ruler, out):
            labels = np.zeros(ruler.rows.n + 32, np.int32)[: ruler.rows.n]
            if boxes:
                return kernels.BoxSearch(self.boxes, ruler, labels)
            if not groups:
                return kernels.Search(self.screen, ruler, labels)
            return kernels.Bounds(
                self.screen,
                ruler,
                labels,
                lambda c: _strategy.group_centers(c, min(groups, len(c))),
            )

    return patch.object(_engine, "Strategy", Forced)


def fit(X, k, weights, **options):
    return kmeans_core.kmeans(X, k, sample_weight=weights, random_state=0, max_iter=12, **options)


def bits(result):
    return result.centers.tobytes(), result.labels.tobytes(), result.inertia, result.n_iter


@given(problems(), st.sampled_from([1, 2, 3]), st.sampled_from(["k-means++", "random"]))
def test_every_dense_screen_gives_the_bits_of_none(problem, threads, init):
    with forced():
        plain = fit(*problem, init=init, n_init=1)
    assert_consistent(problem[0], plain, problem[2])
    assert bits(fit(*problem, init=init, n_init=1)) == bits(plain)
    for precision in kernels.usable_precisions(problem[0].shape[1], 2):
        for groups, room in (0, 0), (1, 2**40), (5, 2**40), (5, 0):
            with forced(precision, groups, room=room, part=32 * threads):
                assert bits(fit(*problem, init=init, n_init=1, n_threads=threads)) == bits(plain)


@given(problems(most_rows=20_000, widths=(1, 2, 3), most_clusters=60), st.sampled_from([1, 2, 3]))
def test_boxes_give_the_bits_of_no_screen(problem, threads):
    with forced():
        plain = fit(*problem)
    with forced(kernels.Precision.FLOATS, boxes=True, room=0):
        assert bits(fit(*problem, n_threads=threads)) == bits(plain)


@given(problems(most_rows=900, most_clusters=20), st.sampled_from([1, 1.5, 3, 4, np.inf]))
def test_screens_of_other_metrics_give_the_bits_of_none(problem, p):
    with forced():
        plain = fit(*problem, metric="minkowski", p=p)
    assert_consistent(problem[0], plain, problem[2], p)
    for groups in 1, 4:
        with forced(kernels.Precision.FLOATS, groups):
            assert bits(fit(*problem, metric="minkowski", p=p, n_threads=2)) == bits(plain)


@given(problems(most_rows=900, most_clusters=80), st.sampled_from(["euclidean", "cosine"]))
def test_the_sparse_screen_gives_the_bits_of_none(problem, metric):
    X, k, weights = problem
    X = X.astype(np.float32) if X.dtype == np.float16 else X
    X = X * (np.random.default_rng(0).random(X.shape) < 0.4)
    X[0 if weights is None else weights.argmax(), 0] = 1
    sparse = scipy.sparse.csr_array(X)
    with forced():
        plain = fit(sparse, k, weights, metric=metric)
    if metric == "euclidean":
        assert_consistent(X, plain, weights)
    assert bits(fit(sparse, k, weights, metric=metric, n_threads=2)) == bits(plain)
    with forced(kernels.Precision.FLOATS, groups=1):
        assert bits(fit(sparse, k, weights, metric=metric)) == bits(plain)
    np.testing.assert_array_equal(kmeans_core.assign(X, plain.centers, metric=metric), plain.labels)


@given(
    problems(most_rows=300, widths=(3, 8, 16, 31, 32, 64, 96)),
    st.sampled_from([np.asarray, np.float32, scipy.sparse.csr_array]),
    st.sampled_from([np.float32, np.float64]),
    st.sampled_from(["euclidean", "cosine"]),
)
def test_the_search_for_few_rows_gives_the_bits_of_no_screen(problem, store, dtype, metric):
    X, k, _ = problem
    X = X.astype(np.float32) if X.dtype == np.float16 else X
    X = X[X.any(1)] if X.any() else X + 1
    centers = (X[np.arange(k) * 7 % len(X)] * (1 + 2.0**-22)).astype(dtype)
    options = Options(metric=metric)
    data, labels = read_data(store(X), options), np.empty(len(X), np.int32)
    ruler = kernels.Ruler(data.rows, 2, 1)
    plain = kernels.Search(kernels.Screen(data.rows, 2, 1), ruler, labels.copy())
    plain.label(centers)
    assert kernels.nearest_directly(data.rows, read_data(centers, options).rows, 2, labels, None)
    np.testing.assert_array_equal(labels, plain.labels)
