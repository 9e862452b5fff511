"""A Codebook gives the bits of `assign` without a screen."""

import copy
import doctest
import pickle
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st
from reference import assert_nearest, blobs, problems

from kmeans_core import Codebook, assign
from kmeans_core._core import codebook as routes
from kmeans_core._core.backend import kernels
from kmeans_core._core.data import read_data
from kmeans_core._core.tuning import TUNING
from kmeans_core._data.options import Measuring

METRICS = [
    {},
    {},
    {"metric": "cosine"},
    {"metric": "manhattan"},
    {"metric": "minkowski", "p": 3},
    {"metric": "minkowski", "p": np.inf},
]


def without_a_screen(X, centers, m, options):
    data, team = read_data(X, Measuring(**options)), kernels.Team(1)
    labels, distances = np.empty((len(X), m), np.int32), np.empty((len(X), m))
    screen = kernels.Screen(data.rows, data.metric.p, team)
    exact = kernels.ExactCosts(data.rows, data.metric.p, team)
    kernels.NearestFew(screen, exact, m, labels, distances).label(centers)
    data.metric.to_costs(distances)
    data.metric.to_distances(distances)
    return labels, distances


def query(X, centers, m, options, precision, threads=1):
    rows, data = (read_data(each, Measuring(**options)) for each in (X, centers))
    coded = kernels.CodedCenters(data.rows, data.metric, precision)
    labels, distances = np.empty((len(X), m), np.int32), np.empty((len(X), m))
    kernels.CodebookSearch(coded).fill(rows.rows, m, labels, distances, kernels.Team(threads))
    return labels, distances


@settings(max_examples=3 * settings().max_examples)
@given(
    problems(most_rows=1700, widths=(1, 2, 3, 5, 8, 16, 17, 33, 70, 130)),
    st.sampled_from(METRICS),
    st.sampled_from([1, 1, 2, 7, 40, 600]),
    st.sampled_from([1, 3, 45]),
    st.sampled_from([1, 1 + 2.0**-22, 0.9, -1e6, 1e-9]),
)
def test_every_precision_gives_the_bits_of_no_screen(problem, options, m, n, factor):
    centers, seed, _ = problem
    if options.get("metric") == "cosine":
        centers = centers[centers.any(1)] if centers.any() else centers + 1
    X = centers[(seed + 7 * np.arange(n)) % len(centers)]
    if factor != 1:
        X, centers = X.astype(float) * factor, centers[: max(1, len(centers) - n)]
    m, p = min(m, len(centers)), read_data(X, Measuring(**options)).metric.p
    labels, distances = without_a_screen(X, centers, m, options)
    if options.get("metric") != "cosine":
        assert_nearest(X, centers, labels[:, 0], p)
    found = [Codebook(centers, **options).assign(X, n_nearest=m, return_distances=True)]
    for precision in None, *kernels.usable_precisions(X.shape[1], p):
        found.append(query(X, centers, m, options, precision, 1 + seed % 3))
    for each in found:
        np.testing.assert_array_equal(each[0], labels)
        np.testing.assert_allclose(each[1], distances, rtol=4e-16 * (p == 3), atol=0)


@pytest.mark.parametrize(("m", "most"), [(1, 4), (10, 35)])
def test_the_screen_leaves_few_centres_to_measure(rng, m, most):
    centers, X = (read_data(rng.normal(size=(n, 64)), Measuring()) for n in (3000, 50))
    for precision in kernels.usable_precisions(64, 2):
        coded = kernels.CodedCenters(centers.rows, centers.metric, precision)
        assert 0 <= coded.close_calls(X.rows, m) < most


def test_groups_far_apart_get_codes_that_are_fine_enough(rng):
    centers = blobs(rng, 2000, 32, 3, spread=3e4)
    rows = kernels.Rows(centers[:50] + rng.normal(size=(50, 32)))
    assert Codebook(centers)._coded.coded.close_calls(rows, 1) < 10


@given(
    problems(most_rows=1500, widths=(1, 2, 3, 8, 17, 70, 260), most_clusters=256),
    st.sampled_from(METRICS),
)
def test_batch_after_batch_for_a_small_codebook_gives_the_bits_of_no_screen(problem, options):
    X, k, _ = problem
    X = X[X.any(1)] if X.any() else X + 1
    codebook = Codebook(X[:k], **options)
    for rows, threads in (X, 2), (X[::-2].astype(np.float32), 1), (X[:40] * 3.0, None):
        with pytest.raises(ValueError, match="NaN"):
            codebook.assign(np.insert(rows.astype(float), 0, np.nan, 0), n_threads=threads)
        labels, distances = without_a_screen(rows, X[:k], 1, options)
        found = codebook.assign(rows, return_distances=True, n_threads=threads)
        np.testing.assert_array_equal(found[0], labels[:, 0])
        np.testing.assert_allclose(found[1], distances[:, 0], 4e-16 * (options.get("p") == 3), 0)


@settings(max_examples=3 * settings().max_examples)
@given(
    problems(most_rows=300, widths=(4, 5, 8, 9, 16, 17, 31, 32, 33, 130, 300), most_clusters=25),
    st.sampled_from([1, 1, 1e-12, 1e-21, 1e-42, 1e11, 1e19]),
    st.sampled_from([np.s_[:], np.s_[::-2], np.s_[:4], np.s_[:19], np.s_[:33]]),
    st.integers(0, 10**6),
)
def test_float32_rows_read_in_place_get_the_bits_of_no_screen(problem, scale, some, seed):
    X, k, _ = problem
    X = np.clip(X.astype(float) * scale, -1e38, 1e38).astype(np.float32, order="C")
    centers = X[:k].copy()
    X[1::3] = centers[seed % k] / 2 + X[1::3] / 2
    X[2::3] = centers[0] / 2 + centers[np.arange(len(X[2::3])) % k] / 2  # ties, but for rounding
    with patch.object(routes, "TUNING", replace(TUNING, in_place_range=np.inf)):
        codebook, X = Codebook(centers), X[some]
    labels, distances = without_a_screen(X, centers, 1, {})
    found = codebook.assign(X, return_distances=True, n_threads=1 + seed % 3)
    np.testing.assert_array_equal(found[0], labels[:, 0])
    np.testing.assert_array_equal(found[1], distances[:, 0])
    X[seed % len(X), seed % X.shape[1]] = (np.nan, -np.nan, np.inf)[seed % 3]
    with pytest.raises(ValueError, match=r"NaN|infinity"):
        codebook.assign(X)


@pytest.mark.parametrize("scale", [1e-14, 1, 1e14])
def test_rows_are_read_in_place_only_where_keys_need_no_scaling(rng, scale):
    codebook = Codebook(np.float32(scale * rng.normal(size=(8, 100))))
    assert np.isfinite(codebook._coded._routing.in_place_from_rows) == (scale == 1)


@pytest.mark.parametrize("n", [1, 9, 300, 5000])
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize(
    "store", [np.float32, np.float16, np.ndarray.tolist, scipy.sparse.csr_array]
)
def test_any_batch_in_any_container_gives_what_assign_gives(rng, n, metric, store):
    centers, X = rng.normal(size=(200, 20)), rng.normal(size=(n, 20))
    X[n // 2 :: 4] = 0
    codebook, X = Codebook(centers, metric=metric), store(X)
    np.testing.assert_array_equal(
        codebook.assign(X), assign(X, centers, metric=metric), strict=True
    )
    for more in {}, {"n_nearest": 1}, {"n_nearest": np.int64(3), "n_threads": 2}:
        found = codebook.assign(X, return_distances=True, **more)
        expected = assign(X, centers, metric=metric, return_distances=True, **more)
        for ours, theirs in zip(found, expected, strict=True):
            np.testing.assert_array_equal(ours, theirs, strict=True)


def test_it_writes_to_out():
    out = np.empty(2, np.int32), np.empty(2)
    found = Codebook([[10, 2], [1, 2]]).assign([[1, 5], [13, 6]], return_distances=True, out=out)
    assert found[0] is out[0]
    assert (out[0].tolist(), out[1].tolist()) == ([1, 0], [3, 5])


def test_frames_are_matched_by_name_even_after_a_pickle():
    pd = pytest.importorskip("pandas")
    codebook = pickle.loads(pickle.dumps(Codebook(pd.DataFrame({"a": [0, 9], "b": [9, 0]}))))
    assert codebook.assign(pd.DataFrame({"a": [9], "b": [0]})).tolist() == [1]
    assert codebook.assign(pd.DataFrame({"b": [9], "a": [0]})).tolist() == [0]
    with pytest.raises(ValueError, match="'c'"):
        codebook.assign(pd.DataFrame({"a": [9], "c": [0]}))


def test_dask_rows_get_lazy_labels(rng):
    da = pytest.importorskip("dask.array")
    X = rng.normal(size=(90, 3))
    labels = Codebook(X[:9]).assign(da.from_array(X, (30, 3)))
    np.testing.assert_array_equal(labels.compute(), assign(X, X[:9]))


def test_it_cannot_be_changed_and_its_copies_agree(rng):
    centers, X = rng.normal(size=(50, 6)).astype(np.float32), rng.normal(size=(20, 6))
    expected = assign(X, centers, metric="minkowski", p=3)
    codebook = Codebook(centers, metric="minkowski", p=3)
    centers[:] = 0
    with pytest.raises(ValueError, match="WRITEABLE"):
        codebook.centers.flags.writeable = True
    with pytest.raises(AttributeError):
        codebook.metric = "cosine"
    with pytest.raises(AttributeError, match="cannot be changed"):
        codebook.__init__(centers)
    assert b"kmeans_core._" not in pickle.dumps(codebook)
    for each in codebook, pickle.loads(pickle.dumps(codebook)), copy.deepcopy(codebook):
        np.testing.assert_array_equal(each.assign(X), expected)
        assert repr(each) == "Codebook(<50 x 6 centres>, metric='minkowski', p=3)"
        assert each.centers.dtype == np.float32


@pytest.mark.parametrize(("k", "d", "n"), [(9000, 128, 1), (200, 8, 500), (8, 100, 150)])
def test_threads_share_one(rng, k, d, n):
    centers, X = (rng.standard_normal((rows, d), np.float32) for rows in (k, 200 * n))
    codebook = Codebook(centers)
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(codebook.assign, X.reshape(200, n, d)))
    np.testing.assert_array_equal(np.concatenate(found), assign(X, centers))


@pytest.mark.parametrize(
    ("centers", "options", "message"),
    [
        ([[0, 1], [2, np.nan]], {}, "centers contains NaN .* row 1, column 1"),
        ([[1, 1], [0, 0]], {"metric": "cosine"}, "Row 1 of centers is all zero"),
        (np.empty((0, 2)), {}, "minimum of 1"),
        ([1, 2], {}, "Expected 2D"),
        ([[1]], {"p": 3}, "needs metric='minkowski'"),
    ],
)
def test_bad_centres_are_named(centers, options, message):
    with pytest.raises(ValueError, match=message):
        Codebook(centers, **options)


@pytest.mark.parametrize("k", [3, 100])
@pytest.mark.parametrize(
    ("X", "options", "message"),
    [
        ([[0, 0], [0, np.nan]], {}, "X contains NaN .* row 1, column 1"),
        ([[-np.inf, 0]], {"n_nearest": 2}, "X contains infinity at row 0, column 0"),
        ([[1e200, 0]], {}, "too large"),
        ([[0.0, 0]], {}, "too small"),
        ([[1.0, 2, 3]], {}, "X has 3 columns, but the codebook has 2"),
        ([1.0, 2], {}, "Expected 2D"),
        ([[1.0, 2]], {"n_nearest": 0}, "n_nearest"),
        ([[1.0, 2]], {"n_nearest": 101}, "n_nearest"),
        ([[1.0, 2]], {"n_threads": 0}, "n_threads"),
        ([[1.0, 2]], {"return_distances": 1}, "return_distances"),
    ],
)
def test_bad_queries_are_named(rng, k, X, options, message):
    centers = rng.normal(size=(k, 2))
    if message == "too small":
        centers[1:3] *= 1e-200
    with pytest.raises(ValueError, match=message):
        Codebook(centers).assign(np.array(X), **options)


@pytest.mark.parametrize("k", [1, 2])
@pytest.mark.parametrize("d", [1, 8, 64, 65])
def test_a_batch_for_one_or_two_centres(rng, k, d):
    centers = rng.integers(4, size=(k, d)).astype(np.float32)
    X = rng.integers(4, size=(700, d)).astype(np.float32)
    X[::7], X[1::7] = centers.mean(0), centers[-1]
    for own in centers, centers[[0] * k]:
        labels, distances = Codebook(own).assign(X, return_distances=True)
        all_distances = np.sqrt(((X[:, None].astype(float) - own) ** 2).sum(2))
        np.testing.assert_array_equal(labels, all_distances.argmin(1))
        np.testing.assert_array_equal(distances, all_distances.min(1))
    X[-1, -1] = np.nan
    with pytest.raises(ValueError, match=r"NaN .* row 699"):
        Codebook(centers).assign(X, return_distances=True)


def test_a_batch_whose_costs_at_two_centres_vanish_is_refused():
    with pytest.raises(ValueError, match="too small"):
        Codebook([[2e-200], [1e-200]]).assign(np.zeros((50, 1)), return_distances=True)


def test_the_example_in_its_help_runs():
    (example, *_) = doctest.DocTestFinder().find(Codebook, globs={"Codebook": Codebook})
    assert doctest.DocTestRunner().run(example) == (0, 2)
