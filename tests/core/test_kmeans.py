"""The functions on worked examples, and on inputs that break other libraries."""

import math
from dataclasses import FrozenInstanceError

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from numpy.testing import assert_allclose, assert_array_equal
from reference import assert_consistent, assert_nearest, blobs, costs, problems

from kmeans_core import KMeans, MiniBatchKMeans, assign, kmeans, kmeans_plusplus

FILL = 9.96921e36
quiet = pytest.mark.filterwarnings("ignore:Number of distinct clusters")


def column(*values, dtype=float):
    return np.array(values, dtype)[:, None]


def sorted_centers(result):
    return sorted(result.centers.ravel().tolist())


def test_two_columns_of_three():
    X = [[1, 2], [1, 4], [1, 0], [10, 2], [10, 4], [10, 0]]
    result = kmeans(X, 2, random_state=0)
    assert result.labels.dtype == np.int32
    assert result.labels.tolist() == [1, 1, 1, 0, 0, 0]
    assert result.centers.tolist() == [[10, 2], [1, 2]]
    assert assign([[0, 0], [12, 3]], result.centers).tolist() == [1, 0]
    with pytest.raises(FrozenInstanceError):
        result.inertia = 0


def test_given_centres_need_not_be_rows():
    X = [(1, 1), (20, 12), (56, 67), (14, 1), (20, 4), (6, 8), (7, 7)]
    assert kmeans(X, 3, init=[(10, 5), (20, 1), (40, 2)]).labels.tolist() == [0, 1, 2, 0, 1, 0, 0]


def test_crosses(shared):
    result = kmeans(np.loadtxt(shared / "examples/crosses.txt", skiprows=1), 3, random_state=0)
    assert sorted(result.centers.tolist()) == [[-10, 0], [0, 0], [10, 0]]
    assert result.inertia == 12


# Exactness


@quiet
@given(problems())
def test_a_converged_centre_is_the_mean_of_its_rows(problem):
    X, k, weights = problem
    result = kmeans(X, k, sample_weight=weights, tol=0, random_state=0)
    assert_consistent(X, result, weights)
    assert_array_equal(assign(X, result.centers), result.labels)
    weights = np.ones(len(X)) if weights is None else weights
    for label in np.unique(result.labels[weights > 0])[:8]:
        members = result.labels == label
        terms = X[members].astype(float) * weights[members, None]
        total = math.fsum(weights[members])
        mean = np.array([math.fsum(values) for values in terms.T]) / total
        rounding = np.finfo(result.centers.dtype).eps * np.abs(terms).sum(0) / total
        assert (np.abs(result.centers[label] - mean) <= 3 * rounding + 1e-44).all()


@given(problems())
def test_one_pass_is_exact(problem):
    X, k, _ = problem
    centers = X[np.random.default_rng(0).integers(len(X), size=k)].astype(float)
    centers[::2] *= 1 + 2.0**-20
    true = np.sqrt(costs(X, centers))
    for rows in slice(None), slice(1):
        labels, distances = assign(X[rows], centers, return_distances=True)
        assert_allclose(distances**2, assert_nearest(X[rows], centers, labels), rtol=1e-13)
        rounding = 2e-7 if X.dtype == np.float32 else 1e-9
        assert_allclose(KMeans.from_centers(centers).transform(X[rows]), true[rows], rtol=rounding)


def test_one_wide_float32_row_among_near_ties(rng):
    row = rng.normal(size=(1, 128)).astype(np.float32)
    centers = (row + rng.permuted(np.tile(rng.normal(size=128), (200, 1)), axis=1)).astype("f4")
    assert_nearest(row, centers, assign(row, centers))


@pytest.mark.filterwarnings("ignore:Number of distinct clusters")
@pytest.mark.parametrize("empty", ["keep", "relocate"])
def test_copies_of_a_centre_tie_and_then_part(rng, empty):
    X = blobs(rng, 3000, 6, 4)
    start = X[[0, 1, 0, 2, 1, 0]]
    assert set(assign(X, start)) == {0, 1, 3}
    for max_iter in range(1, 6):
        assert_consistent(X, kmeans(X, 6, init=start, empty=empty, max_iter=max_iter))


def test_many_centres_on_two_columns(rng):
    X, centers = rng.integers(60, size=(5000, 2)), rng.integers(60, size=(700, 2))
    assert_nearest(X, centers, assign(X, centers))


def test_float32_far_from_the_origin():
    row = np.float32([[4208848, 2334863.5, 4171170.2]])
    centers = np.float32([[4208292, 2335623.5, 4171305], [4208843.5, 2334869.5, 4171171.5]])
    model = KMeans.from_centers(centers)
    for X in row, row.repeat(3000, axis=0):
        assert (model.predict(X) == 1).all()
        assert_allclose(model.transform(X)[:, 1], 7.6, atol=0.01)


def test_a_small_inertia_is_not_lost():
    result = kmeans(column(-1.0001, -0.9999, 0.9999, 1.0001, dtype="f4"), 2, random_state=0)
    assert_allclose(sorted_centers(result), [-1, 1])
    assert result.inertia == pytest.approx(4e-8, rel=1e-2)


@pytest.mark.parametrize("store", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize("weight", [None, 0.3])
@pytest.mark.parametrize("copies", [1, 5000])
def test_a_large_column_hides_no_lost_sum(store, weight, copies):
    X = np.c_[[0.1, 0.2, 0.3, 1e20, 1e36], np.full(5, 1e30)].repeat(copies, axis=0)
    start = np.c_[[0, 3e36, 9e36], np.full(3, 1e30)]
    result = kmeans(store(X), 3, init=start, tol=0, sample_weight=weight)
    assert_allclose(np.sort(result.centers[:, 0]), [0.2, 1e20, 1e36], rtol=1e-15)
    assert (result.centers[:, 1] == 1e30).all()


@pytest.mark.parametrize("store", [np.asfortranarray, scipy.sparse.csr_array, np.asarray])
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_float32_rows_one_at_a_time(rng, store, metric):
    X = np.round(abs(blobs(rng, 200, 64, 10))).astype(np.float32)
    model, held = KMeans(10, metric=metric, random_state=0).fit(X), store(X)
    assert [model.predict(held[i : i + 1])[0] for i in range(200)] == model.labels_.tolist()


def test_sums_do_not_saturate():
    result = kmeans(np.tile(column(0, 2, dtype="f4"), (2**24, 1)), 1)
    assert (result.centers.item(), result.inertia) == (1, 2**25)


@pytest.mark.parametrize(("scale", "cause"), [(1e164, "too large"), (1e-170, "too small")])
@pytest.mark.parametrize("copies", [1, 1000])
def test_squares_outside_float64_are_refused(scale, cause, copies):
    X = np.tile(column(1, 2, -1, -2) * scale, (copies, 1))
    with pytest.raises(ValueError, match=cause):
        kmeans(X, 2, random_state=0)
    with pytest.raises(ValueError, match=cause):
        assign(X, X[:2])


@pytest.mark.parametrize("scale", [1.7e38, 1e-44])
def test_any_finite_float32_works(scale):
    X = np.tile(column(1, 2, -1, -2) * scale, (500, 1)).astype(np.float32)
    result = kmeans(X, 2, init=X[[0, 2]])
    assert result.labels[:4].tolist() == [0, 0, 1, 1]
    assert_consistent(X, result)


@pytest.mark.parametrize("d", [1, 2, 12])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_a_fill_value_does_not_end_the_fit(rng, d, dtype):
    X = blobs(rng, 3000, d, 5, spread=1).astype(dtype)
    alone = kmeans(X, 5, init=X[:5], tol=0)
    filled = np.vstack([np.full((1, d), FILL, dtype), X])
    result = kmeans(filled, 6, init=filled[:6])
    assert np.count_nonzero(result.labels == result.labels[0]) == 1
    assert result.inertia == pytest.approx(alone.inertia, rel=5e-3)
    assert result.n_iter > 3


def test_huge_values_pass_through_a_cluster_and_leave_no_trace():
    result = kmeans(column(0.1, 0.2, 0.3, 1e20, 1e36), 3, init=column(0, 3e36, 9e36), tol=0)
    assert_allclose(sorted_centers(result), [0.2, 1e20, 1e36], rtol=1e-15)


def test_narrow_dtypes_give_the_result_of_the_widened_data(rng):
    result = kmeans(column(0, 1, 254, 255, dtype="u1"), 2, random_state=0)
    assert (sorted_centers(result), result.inertia) == ([0.5, 254.5], 1)
    for X in (
        (50 + rng.normal(size=(3000, 40))).astype("f2"),
        rng.integers(256, size=(3000, 40), dtype="u1"),
    ):
        narrow, wide = (kmeans(values, 70, random_state=0) for values in (X, X.astype(float)))
        assert_array_equal(narrow.centers, wide.centers)
        assert narrow.inertia == wide.inertia


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize(("n", "d", "k"), [(9, 2, 1), (3000, 2, 300), (3000, 5, 1), (3000, 40, 70)])
@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
def test_non_finite_values_are_named(rng, bad, n, d, k, dtype):
    X = rng.normal(size=(n, d)).astype(dtype)
    centers = X[-k:].copy()
    X[7, 1] = X[8, 0] = bad
    for call in (
        lambda: kmeans(X, k),
        lambda: kmeans(X, k, init=centers, tol=0),
        lambda: kmeans(X, k, metric="cosine"),
        lambda: kmeans(X, k, metric="minkowski", p=np.inf),
        lambda: kmeans(X, k, sample_weight=np.arange(n) < 7),
        lambda: kmeans_plusplus(X, k),
        lambda: assign(X, centers),
        lambda: KMeans.from_centers(centers).transform(X),
    ):
        with pytest.raises(ValueError, match="row 7, column 1"):
            call()
    with pytest.raises(ValueError, match=r"centers .* row 7, column 1"):
        assign(np.zeros((n, d), dtype), X)


# Clusters


def test_a_refill_never_empties_another_cluster():
    X = column(1, 2, 3)
    result = kmeans(X, 3, init=column(4, 0, 1), tol=0)
    assert (sorted_centers(result), result.inertia) == ([1, 2, 3], 0)
    assert_array_equal(assign(X, result.centers), result.labels)


def test_empty_clusters():
    X, start = column(0, 1, 10, 11), column(0, 10, 1000)
    result = kmeans(X, 3, init=start)
    assert (len(set(result.labels)), result.inertia) == (3, 0.5)
    assert kmeans(X, 3, init=start, empty="keep").centers.ravel().tolist() == [0.5, 10.5, 1000]


@pytest.mark.parametrize("init", ["k-means++", "random"])
@pytest.mark.parametrize("copies", [1, 333])
def test_more_clusters_than_distinct_rows(rng, init, copies):
    X = np.tile([[0.1, 0.1], [0.1, 0.7], [0.7, 0.1], [0.7, 0.7], [0.7, 0.7]], (copies, 1))
    for weights in None, rng.random(len(X)):
        with pytest.warns(UserWarning, match="only 4 distinct rows"):
            result = kmeans(X, 5, init=init, sample_weight=weights, random_state=0)
        assert result.inertia == 0
        assert result.n_iter < 6
        assert np.isfinite(result.centers).all()


def test_one_cluster_to_one_per_row(rng):
    X = column(0, 1, 5)
    assert (kmeans(X, 1).inertia, kmeans(X, 3).inertia) == (14, 0)
    with pytest.raises(ValueError, match="n_samples=3 should be >= n_clusters=4"):
        kmeans(X, 4)
    wide = rng.normal(size=(5, 1000))
    assert_consistent(wide, kmeans(wide, 2))


# Weights


def test_light_rows_do_not_take_a_cluster():
    result = kmeans(
        column(1, 1, 5, 5, 100, 100), 2, sample_weight=[1e8] * 4 + [1e-8] * 2, random_state=0
    )
    assert_allclose(sorted_centers(result), [1, 5])


@pytest.mark.parametrize("init", ["k-means++", "random", column(0, -500)])
def test_a_row_of_zero_weight_only_gets_a_label(init):
    X, weights = column(0, 1, 10, 11, 1000), [1, 1, 1, 1, 0]
    for seed in range(10):
        result = kmeans(X, 2, sample_weight=weights, init=init, random_state=seed)
        assert sorted_centers(result) == [0.5, 10.5]
        assert result.labels[4] == result.labels[3]


def test_zero_weights_do_not_change_when_a_fit_stops(rng):
    X = rng.normal(size=(2000, 3))
    padded = np.vstack([X, 1e3 * rng.normal(size=(2000, 3))])
    plain = kmeans(X, 9, init=X[:9])
    weighted = kmeans(padded, 9, init=X[:9], sample_weight=np.arange(4000) < 2000)
    assert weighted.n_iter == plain.n_iter
    assert_allclose(weighted.centers, plain.centers, rtol=1e-15)


@pytest.mark.parametrize("refine", [False, True])
@pytest.mark.parametrize("light", [1e-310, 5e-324])
def test_a_cluster_of_subnormal_weights_has_its_mean(light, refine):
    X, weights = np.array([[0, 0], [1, 0], [10.25, 3], [11, 4]]), np.array([1, 1, light, light])
    result = kmeans(X, 3, sample_weight=weights, init=X[:3], refine=refine)
    assert sorted(result.centers.tolist()) == [[0, 0], [1, 0], [10.625, 3.5]]
    assert weights[-1] == light


@pytest.mark.parametrize(("value", "options"), [(1e152, {}), (1200.0, {"p": 100})])
def test_distances_are_given_where_only_their_total_would_overflow(value, options):
    X = np.full((20_000, 1), value)
    distances = assign(X, [[0.0], [-1]], return_distances=True, metric="minkowski", **options)[1]
    np.testing.assert_allclose(distances, value, 1e-14)
    X[-1] = 1e200
    with pytest.raises(ValueError, match="too large"):
        assign(X, [[0.0], [-1]], return_distances=True, metric="minkowski", **options)


def test_weights_act_as_repeated_rows(rng):
    assert kmeans(column(0, 1), 1, sample_weight=[2, 2]).inertia == 1
    X, weights = blobs(rng, 500, 6, 4), rng.integers(1, 4, 500).astype(float)
    before = weights.copy()
    weighted = kmeans(X, 7, init=X[:7], sample_weight=weights)
    repeated = kmeans(X.repeat(weights.astype(int), axis=0), 7, init=X[:7])
    assert_allclose(weighted.centers, repeated.centers, rtol=1e-15)
    assert weighted.inertia == pytest.approx(repeated.inertia, rel=1e-13)
    assert_array_equal(weights, before)


@pytest.mark.parametrize("weights", [[1, -1, 1], [0, 0, 0], [1, 1], [1, np.nan, 1], "abc"])
def test_bad_weights(weights):
    with pytest.raises(ValueError, match="sample_weight"):
        kmeans(column(0, 1, 2), 2, sample_weight=weights)


# Arguments


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("n_clusters", 0), ("n_clusters", 2.5), ("n_clusters", 2**70), ("init", "best"),
        ("init", 7), ("n_init", 0), ("max_iter", -1), ("tol", -1.0), ("tol", math.nan),
        ("random_state", -1), ("random_state", "x"), ("algorithm", "fast"), ("metric", "l3"),
        ("p", 0.5), ("p", 3), ("stop", "never"), ("empty", "drop"), ("refine", -1),
        ("max_samples", 1), ("history", "yes"), ("callback", 3), ("n_threads", 0),
        ("n_threads", 10**6), ("verbose", -1), ("colour", "red"),
    ],
)  # fmt: skip
def test_a_bad_argument_is_named_with_its_value(name, value):
    with pytest.raises(ValueError, match=name) as error:
        kmeans(column(0, 1, 2), **{"n_clusters": 2, name: value})
    assert str(value) in str(error.value)


def test_a_callable_start_cannot_change_the_rows(rng):
    X = blobs(rng, 100, 3, 3)

    def first_rows(rows, k, random_state):
        assert not rows.flags.writeable
        return rows[:k]

    assert_array_equal(kmeans(X, 3, init=first_rows).centers, kmeans(X, 3, init=X[:3]).centers)


@pytest.mark.parametrize("n", [2, 5000])
def test_assign_writes_into_the_callers_arrays(rng, n):
    X, centers = rng.normal(size=(n, 6)), rng.normal(size=(9, 6))
    out = np.empty(n, np.int32), np.empty(n)
    labels, distances = assign(X, centers, return_distances=True, out=out)
    assert labels is out[0]
    assert distances is out[1]
    assert_allclose(distances**2, assert_nearest(X, centers, labels))
    for bad in np.empty(n), np.empty(n + 1, np.int32), np.empty(2 * n, np.int32)[::2], [0] * n:
        with pytest.raises(ValueError, match="out must"):
            assign(X, centers, out=bad)
    with pytest.raises(ValueError, match="overlap"):
        assign(X, centers, out=X.ravel().view(np.int32)[:n])


def test_max_samples_trains_on_a_sample_and_labels_every_row(rng):
    X = blobs(rng, 20_000, 5, 6)
    seen = []
    result = kmeans(X, 6, max_samples=500, random_state=0, callback=seen.append)
    assert seen[0].n_moved == 500
    assert_consistent(X, result)
    assert result.inertia < 1.1 * kmeans(X, 6, random_state=0).inertia
    assert_array_equal(result.centers, kmeans(X, 6, max_samples=500, random_state=0).centers)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("options", [{}, {"refine": True}, {"max_iter": 1}, {"init": "k-means||"}])
@pytest.mark.parametrize("Estimator", [KMeans, MiniBatchKMeans])
def test_rows_that_a_sample_misses_fill_its_empty_clusters(Estimator, options):
    model = Estimator(2, max_samples=512, random_state=0, **options).fit(column(*[0] * 9999, 1))
    assert (model.inertia_, np.bincount(model.labels_).tolist()) == (0, [9999, 1])


def test_a_sampled_fit_counts_the_distinct_rows_of_all_the_data():
    with pytest.warns(UserWarning, match="only 3 distinct rows"):
        result = kmeans(column(*[0] * 9998, 1, 2), 5, max_samples=512, random_state=0)
    assert result.inertia == 0


@pytest.mark.parametrize("Estimator", [KMeans, MiniBatchKMeans])
def test_a_generator_seeds_a_fit_and_moves_on(rng, Estimator):
    X, generator = rng.normal(size=(300, 2)), np.random.default_rng(5)
    first, second, again = (
        Estimator(9, random_state=each).fit(X).inertia_
        for each in (generator, generator, np.random.default_rng(5))
    )
    assert first == again != second


@pytest.mark.parametrize("name", ["p", "tol", "max_iter", "batch_size", "max_no_improvement"])
def test_an_integer_beyond_any_float_is_refused_by_name(name):
    with pytest.raises(ValueError, match=f"'{name}'.* too large"):
        MiniBatchKMeans(2, metric="minkowski", **{name: 10**400}).fit(np.eye(3))


def test_a_fit_that_outgrows_its_sample_is_watched_to_the_end():
    X, seen = np.r_[np.zeros(9999), 1][:, None], []
    result = kmeans(X, 2, max_samples=512, random_state=0, history=True, callback=seen.append)
    assert [state.iteration for state in seen] == list(range(result.n_iter + 1))
    assert_array_equal(result.history[-1].centers, result.centers)
