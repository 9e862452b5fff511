"""No screen, search or thread count changes a bit: each one, forced on, against none."""

from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from unittest.mock import patch

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st
from reference import assert_consistent, assert_nearest, problems

import kmeans_core
from kmeans_core._core import prepared
from kmeans_core._core.backend import kernels
from kmeans_core._core.data import read_data
from kmeans_core._core.plan import PRECISIONS, Plan
from kmeans_core._core.tuning import TUNING
from kmeans_core._data.options import Options

pytestmark = pytest.mark.filterwarnings("ignore:Number of distinct clusters")


@contextmanager
def forced(screen="none", groups=0, search=None, code_bytes=2**20, part=32, axes=0):
    """Every job gets this plan. Short parts let few centres fill several."""

    def plan_for(data, k, one_pass=False):
        chosen = search or ("bounds" if groups else "flat")
        return Plan(screen, chosen, min(groups, k), code_bytes, 1, axes)

    # At this price no screen moves to a finer precision.
    free = {"measure_cycles": 1e-6, "measure_value_cycles": 0}
    # And a projection always pays.
    free |= {"projected_share": np.inf, "pair_key_cycles": 0, "row_fetch_cycles": -1e9}
    free |= {"loose_bounds_share": np.inf}
    free |= {"floors_from_centers": 2**30 if screen == "none" else 2}
    kernels.tune(vars(replace(TUNING, longest_part=part, **free)))
    try:
        with patch.object(prepared, "plan_for", plan_for):
            yield
    finally:
        kernels.tune(vars(TUNING))


def dense_screens(d):
    usable = kernels.usable_precisions(d, 2)
    return [name for name, value in PRECISIONS.items() if value in usable] + ["float64"]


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
    for screen in dense_screens(problem[0].shape[1]):
        for groups, room in (0, 0), (1, 2**20), (5, 2**20), (5, 0):
            with forced(screen, groups, code_bytes=room, part=32 * threads):
                assert bits(fit(*problem, init=init, n_init=1, n_threads=threads)) == bits(plain)


@given(
    problems(most_rows=1200, widths=(64, 65, 70, 130, 200), most_clusters=150),
    st.sampled_from([1, 2, 3]),
    st.sampled_from(["euclidean", "cosine"]),
    st.sampled_from([1, 0.8]),
)
def test_a_projection_gives_the_bits_of_no_screen(problem, threads, metric, decay):
    X, k, weights = problem
    X = (X * decay ** np.arange(X.shape[1])).astype(X.dtype)
    X[0 if weights is None else weights.argmax(), 0] = 1
    with forced():
        plain = fit(X, k, weights, metric=metric)
    for screen in set(dense_screens(X.shape[1])) & {"int8", "int16"}:
        for groups, room in (0, 0), (1, 2**20), (5, 2**20), (5, 0):
            with forced(screen, groups, code_bytes=room, part=32 * threads, axes=32):
                assert bits(fit(X, k, weights, metric=metric, n_threads=threads)) == bits(plain)


@pytest.mark.parametrize("groups", [1, 12])
def test_short_keys_stay_below_whole_ones_that_they_nearly_equal(rng, groups):
    """Nothing is to spare: the axes span these rows, and int8 codes them exactly, as centres too.
    In tight groups far apart, their short codes err by as much as a distance."""
    places = rng.integers(-120, 120, size=(groups, 15))[rng.integers(groups, size=1500)]
    X = np.zeros((1500, 64), np.int8)
    X[:, :15] = places + rng.integers(3, size=places.shape)
    X[:, 15] = 127
    with forced():
        plain = fit(X, 128, None)
    for screen in set(dense_screens(64)) & {"int8", "int16"}:
        for part in 64, 128:
            with forced(screen, part=part, axes=16):
                assert bits(fit(X, 128, None)) == bits(plain)
                labels = kmeans_core.assign(X, X[:128])
            assert_nearest(X, X[:128], labels)


@given(problems(most_rows=20_000, widths=(1, 2, 3), most_clusters=60), st.sampled_from([1, 2, 3]))
def test_boxes_give_the_bits_of_no_screen(problem, threads):
    with forced():
        plain = fit(*problem)
    with forced("float32", search="boxes", code_bytes=0):
        assert bits(fit(*problem, n_threads=threads)) == bits(plain)


@given(problems(most_rows=900, most_clusters=20), st.sampled_from([1, 1.5, 3, 4, np.inf]))
def test_screens_of_other_metrics_give_the_bits_of_none(problem, p):
    with forced():
        plain = fit(*problem, metric="minkowski", p=p)
    assert_consistent(problem[0], plain, problem[2], p)
    for groups in 1, 4:
        with forced("float32", groups):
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
    with forced("sparse", groups=1):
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
    team = kernels.Team(1)
    exact = kernels.ExactCosts(data.rows, 2, team)
    plain = kernels.Search(kernels.Screen(data.rows, 2, team), exact, labels.copy())
    plain.label(centers)
    if kernels.nearest_directly(data.rows, read_data(centers, options).rows, 2, labels, None):
        np.testing.assert_array_equal(labels, plain.labels)
    else:  # it may give up only on a row that lies on two centres
        found = kmeans_core.assign(X, centers, metric=metric, n_nearest=2, return_distances=True)
        assert found[1][:, 1].min() < 1e-15


@settings(max_examples=25)
@given(problems(), st.sampled_from([1, 2, 3]), st.sampled_from(["euclidean", "manhattan"]))
def test_size_limits_give_the_bits_of_no_screen(problem, threads, metric):
    X, k, weights = problem
    options = {"balanced": True, "metric": metric, "random_state": 0, "max_iter": 2}
    run = partial(kmeans_core.kmeans, X, k, sample_weight=weights, fixed=X[: k // 4 + 1], **options)
    with forced():
        plain = run()
    for screen in dense_screens(X.shape[1]) if metric == "euclidean" else ["float32"]:
        with forced(screen, 1, code_bytes=2**20 * (threads - 1), part=32 * threads):
            assert bits(run(n_threads=threads)) == bits(plain)
