"""Size limits, against SciPy's assignment and linear-programming solvers."""

import hashlib
import os
import subprocess
import sys

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from reference import peak_memory
from scipy.optimize import linear_sum_assignment, linprog
from scipy.spatial.distance import cdist

import kmeans_core
from kmeans_core import KMeans, assign, kmeans
from kmeans_core._core.backend import kernels
from kmeans_core._core.data import read_data
from kmeans_core._data.options import Measuring
from kmeans_core._methods import transport
from kmeans_core._methods.whole_rows import whole_rows

pytestmark = pytest.mark.filterwarnings("ignore:Number of distinct clusters")

SEEDS = st.integers(0, 2**32 - 1)
SCIPY_NAMES = {"euclidean": "sqeuclidean", "cosine": "cosine", "manhattan": "cityblock"}


def cheapest(costs, weights, least, most):
    """The optimum where rows may be split. With whole numbers, none need be."""
    n, k = costs.shape
    rows = scipy.sparse.kron(scipy.sparse.eye(n), np.ones((1, k)))
    loads = scipy.sparse.kron(weights[None], scipy.sparse.eye(k))
    scale = costs.max() or 1
    found = linprog(
        (costs * weights[:, None]).ravel() / scale,
        scipy.sparse.vstack([loads, -loads]),
        np.r_[most, -least],
        rows,
        np.ones(n),
    )
    return found.fun * scale


def draw_rows(rng, n, d):
    X = rng.normal(size=(n, d))
    match rng.integers(4):
        case 0:
            X = X.round()  # ties
        case 1:
            X = X[rng.integers(3, size=n)]  # duplicates
        case 2:
            X += 20 * rng.normal(size=(4, d))[rng.integers(4, size=n) // 2 * 3]
    return X + 0.25  # so that no row is zero


def draw_problem(seed, weighted):
    """Rows, centres, the options, and the limits that those mean."""
    rng = np.random.default_rng(seed)
    n, d = rng.choice([5, 20, 100, 250]), rng.choice([1, 2, 5, 30])
    k = rng.integers(1, min(n, 12) + 1)
    X = draw_rows(rng, n, d)
    centers = X[rng.integers(n, size=k)] + rng.choice([0, 1, 30]) * rng.normal(size=(k, d))
    options, weights = {"metric": rng.choice(list(SCIPY_NAMES), p=[0.6, 0.2, 0.2])}, np.ones(n)
    if weighted:
        weights = rng.integers(4, size=n) / 3 if rng.integers(2) else rng.lognormal(size=n)
        weights[0] = 1
        options["sample_weight"] = weights
    if rng.integers(3) == 0:
        share = np.full(k, weights.sum() / k)
        limits = (share, share) if weighted else (np.floor(share), np.ceil(share))
        return X, centers, options | {"balanced": True}, limits
    loads = np.bincount(rng.integers(k, size=n), weights, k)
    least = np.floor(loads * rng.random(k) ** 0.2) * rng.integers(2)
    most = np.ceil(loads * (1 + 0.3 * rng.random(k))).clip(min=1)
    return X, centers, options | {"size_min": least, "size_max": most}, (least, most)


def assert_cheapest(X, centers, labels, options, limits):
    weights = options.get("sample_weight", np.ones(len(X)))
    leeway = weights.max() if "sample_weight" in options else 0
    loads = np.bincount(labels, weights, len(centers))
    assert (limits[0] - leeway <= loads).all()
    assert (loads <= limits[1] + leeway).all()
    costs = cdist(X, centers, SCIPY_NAMES[options["metric"]])
    cost = costs[np.arange(len(X)), labels] @ weights
    assert cost <= cheapest(costs, weights, *limits) * (1 + 1e-9) + 1e-10
    return cost


@given(SEEDS, st.booleans())
def test_assign_finds_the_cheapest_labels(seed, weighted):
    X, centers, options, limits = draw_problem(seed, weighted)
    assert_cheapest(X, centers, assign(X, centers, **options), options, limits)


@given(SEEDS, st.booleans(), st.sampled_from([1, 300]), st.sampled_from([0, 0, 1]))
def test_a_fit_ends_on_the_cheapest_labels_and_never_rises(seed, weighted, max_iter, n_fixed):
    X, centers, options, limits = draw_problem(seed, weighted)
    settings = {"init": centers, "max_iter": max_iter, "fixed": centers[:1] if n_fixed else None}
    result = kmeans(X, len(centers), history=True, **settings, **options)
    cost = assert_cheapest(X, result.centers, result.labels, options, limits)
    assert result.inertia == pytest.approx(cost, abs=1e-10)
    assert result.n_iter < 300
    inertias = np.array([state.inertia for state in result.history])
    assert (np.diff(inertias) <= 1e-11 * inertias[:-1] + 1e-20).all()
    assert_array_equal(kmeans(X, len(centers), **settings, **options).labels, result.labels)


@pytest.mark.parametrize("seed", range(6))
def test_prices_from_a_sample_end_on_the_optimum(seed, monkeypatch):
    monkeypatch.setattr(transport, "_FAR_OFF", 0.1)
    rng = np.random.default_rng(seed)
    X = draw_rows(rng, 480, 3) ** 3
    result = kmeans(X, 6, balanced=True, init=X[:6], max_iter=2)
    costs = cdist(X, result.centers, "sqeuclidean").repeat(80, axis=1)
    assert (np.bincount(result.labels) == 80).all()
    assert result.inertia == pytest.approx(costs[linear_sum_assignment(costs)].sum(), rel=1e-11)


def assert_no_cycle_gains(X, centers, labels):
    """Labels are the cheapest for their sizes unless a round of moves lowers the cost."""
    costs = cdist(X, centers, "sqeuclidean")
    rises = costs - costs[np.arange(len(X)), labels, None]
    paths = np.array([rises[labels == j].min(axis=0) for j in range(len(centers))])
    paths += 1e-11 * costs.mean()
    for via in range(len(centers)):
        paths = np.minimum(paths, paths[:, via, None] + paths[via])
    assert paths.diagonal().min() >= 0


def test_many_skewed_rows(rng):
    X = rng.lognormal(size=(40_000, 2))
    result = kmeans(X, 20, balanced=True, random_state=0, max_iter=4)
    assert (np.bincount(result.labels) == 2000).all()
    assert_no_cycle_gains(X, result.centers, result.labels)


def test_cities(shared):
    X = np.load(shared / "data/cities500.npz")["X"][::4]
    result = kmeans(X, 50, size_min=800, size_max=1500, random_state=0, max_iter=5)
    assert (np.bincount(result.labels).min(), np.bincount(result.labels).max()) == (800, 1500)
    assert_no_cycle_gains(X, result.centers, result.labels)


def test_one_far_row_leaves_the_others_their_optimum(rng):
    X = rng.normal(size=(301, 2))
    X[0] = 1e30
    labels = assign(X, X[:4], size_max=100)
    assert_array_equal(labels, [0, *1 + assign(X[1:], X[1:4], size_max=100)])
    assert sorted(np.bincount(assign(X, X[:4], balanced=True))) == [75, 75, 75, 76]


def test_prices_far_above_the_costs_are_found_again():
    """Rows on their centres give no scale, so the first prices are of the order of 1."""
    centers = np.array([[0], [0], [5], [4], [3], [2], [1]]) * 1e-30
    labels = assign(np.zeros((30, 1)), centers, size_max=10)
    assert np.bincount(labels).tolist() == [10, 10, 0, 0, 0, 0, 10]


@pytest.mark.parametrize("form", [np.asfortranarray, scipy.sparse.csr_array])
@pytest.mark.parametrize("weighted", [False, True])
def test_copies_are_shared_out_in_bundles(rng, form, weighted):
    X = rng.normal(size=(700, 3)).clip(min=0)
    X[rng.random(700) < 0.6] = X.max(axis=0) / 4
    weights = rng.integers(4, size=700) / 3 if weighted else np.ones(700)
    options = {"metric": "euclidean"} | ({"sample_weight": weights} if weighted else {})
    result = kmeans(form(X), 7, balanced=True, random_state=0, tol=0, **options)
    share = np.full(7, weights.sum() / 7)
    assert_cheapest(X, result.centers, result.labels, options, (share, share))
    assert result.n_iter < 50


@pytest.mark.parametrize("form", [np.array, np.asfortranarray, scipy.sparse.csr_array])
def test_a_bundle_holds_equal_rows_up_to_its_weight(rng, form):
    X, units = rng.integers(3, size=(500, 3)) / 2, rng.integers(4, size=500).astype(np.intp)
    rows = read_data(form(X), Measuring()).rows
    assert len(kernels.bundle_copies(rows, None, 500)[1]) == len(np.unique(X, axis=0))
    bundles, firsts, loads = kernels.bundle_copies(rows, units, 7)
    assert_array_equal(X[firsts[bundles]], X)
    assert_array_equal(np.bincount(bundles, units), loads)
    assert loads.max() == 7


@pytest.mark.parametrize("scale", [1e-120, 1e120])
def test_the_units_do_not_matter(rng, scale):
    X = rng.normal(size=(500, 3))
    wanted = assign(X, X[:5], balanced=True)
    assert_array_equal(assign(X * scale, X[:5] * scale, balanced=True), wanted)


def test_more_centres_than_rows():
    assert assign([[0], [1]], [[9], [0.4], [-2]], size_max=1).tolist() == [2, 1]


def test_limits_that_do_not_bind_change_no_bit(rng):
    X = rng.integers(5, size=(3000, 4))
    plain, free = (kmeans(X, 9, random_state=0, **o) for o in ({}, {"size_min": 1}))
    assert_array_equal(free.labels, plain.labels)
    assert_array_equal(free.centers, plain.centers)


def test_limits_that_stop_binding(rng):
    X = rng.normal(size=(3000, 5)) + np.repeat([[0], [9], [18]], 1000, axis=0)
    result = kmeans(X, 3, init=X[:3], size_max=1100, tol=0)
    assert_array_equal(result.labels, assign(X, result.centers))
    assert (np.bincount(result.labels) == 1000).all()


@pytest.mark.parametrize("weight", [1, 0.1, 1e-90, 1e90])
def test_equal_weights_count_as_rows_do(rng, weight):
    X = rng.normal(size=(200, 2))
    labels = assign(X, X[:5], sample_weight=weight, size_max=40 * weight)
    assert_array_equal(labels, assign(X, X[:5], size_max=40))


def test_rows_without_weight_go_with_their_neighbours():
    X, weights = [[0], [1], [2], [3], [2.1], [0.9]], [1, 1, 1, 1, 0, 0]
    labels = assign(X, [[0], [9]], sample_weight=weights, balanced=True)
    assert labels.tolist() == [0, 0, 1, 1, 1, 0]


@pytest.mark.parametrize("seed", range(3))
def test_rows_too_light_to_count_let_a_fit_end(seed):
    rng = np.random.default_rng(seed)
    X, weights = rng.normal(size=(60, 2)), 10 ** rng.uniform(-30, 0, 60)
    assert kmeans(X, 20, balanced=True, sample_weight=weights, random_state=0).n_iter < 50


def test_zero_rows_take_room_under_cosine():
    X = [[1, 0], [1, 0.1], [0, 1], [0, 0]]
    labels, distances = assign(X, np.eye(2), metric="cosine", size_max=2, return_distances=True)
    assert labels.tolist() == [0, 0, 1, 1]
    assert_allclose(distances, [0, 1 - 1.01**-0.5, 0, 1])


def test_a_cycle_of_split_rows_is_rounded_downhill():
    parts = [(0, 0, 5, 1.0), (0, 1, 5, 2.0), (1, 0, 5, 4.0), (1, 1, 5, 1.0)]
    assert whole_rows(parts) == {0: 0, 1: 1}


def test_an_empty_cluster_is_not_refilled_from_one_at_its_least():
    X, init = [[0], [10], [100], [101], [103]], [[5], [101], [-1000]]
    result = kmeans(X, 3, init=init, size_min=[2, 0, 0])
    assert result.labels.tolist() == [0, 0, 1, 1, 2]


def test_predict_is_nearest_and_assign_shares_out():
    X = [[0], [1], [2], [10]]
    model = KMeans(2, init=[[0], [10]], balanced=True).fit(X)
    assert model.labels_.tolist() == [0, 0, 1, 1]
    assert model.predict(X).tolist() == [0, 0, 0, 1]
    out = np.empty(4, dtype=np.int32)
    assert assign(X, model.cluster_centers_, balanced=True, out=out) is out
    assert out.tolist() == [0, 0, 1, 1]


def test_more_starts_and_refining_lower_the_cost(rng):
    X = rng.normal(size=(1200, 2)) + 12 * rng.normal(size=(30, 2))[rng.integers(30, size=1200)]
    plain, *better = (
        kmeans(X, 20, size_max=90, init="random", random_state=0, **options)
        for options in ({"n_init": 1}, {"n_init": 5}, {"n_init": 1, "refine": True})
    )
    for result in better:
        assert result.inertia < plain.inertia
        assert np.bincount(result.labels).max() <= 90


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"size_min": 4}, "size_min .* need 3 x 4 = 12, but X has 10 rows"),
        ({"size_max": 3.9}, "size_max .* hold 3 x 3 = 9, but X has 10 rows"),
        ({"size_max": [1, 2, 3]}, "hold 6 in all, but X has 10 rows"),
        ({"size_max": 6, "sample_weight": 2}, "hold 3 x 6 = 18, but the rows weigh 20"),
        ({"size_min": np.inf, "sample_weight": 2}, "need 3 x inf"),
        ({"size_max": 8, "sample_weight": [1] * 9 + [9]}, "row 9 alone weighs 9"),
        ({"size_min": [0, 5, 0], "size_max": 4}, "cluster 1 needs at least 5, .* at most 4"),
        ({"size_max": 0.4}, "hold 3 x 0 = 0, but X has 10 rows"),
        ({"size_min": [1, 2]}, "size_min has 2 numbers, but there are 3 clusters"),
        ({"balanced": 1}, "'balanced' parameter must be True or False"),
        *(
            ({"size_max": bad}, "'size_max' parameter must be a number")
            for bad in (-1, np.nan, "5", True, [[5, 5, 5]], [5, [5], 5], [5, None, 5], 10**400)
        ),
    ],
)
def test_limits_that_cannot_be_met(options, cause):
    X = np.arange(10)[:, None]
    with pytest.raises(ValueError, match=cause):
        kmeans(X, 3, init=lambda *args, **keywords: pytest.fail("it began"), **options)
    with pytest.raises(ValueError, match=cause):
        assign(X, X[:3], **options)


@pytest.mark.parametrize("weight", [None, 0.5])
def test_only_a_centre_that_stays_may_have_no_room(rng, weight):
    X, options = rng.normal(size=(300, 2)), {"size_max": [0, 200, 200], "sample_weight": weight}
    centers = np.array([[0, 0], [2, 0], [-2, 0]])
    assert_array_equal(assign(X, centers, **options), 1 + assign(X, centers[1:]))
    assert kmeans(X, 3, fixed=centers[:1], random_state=0, **options).labels.all()
    with pytest.raises(ValueError, match="no room for a row in cluster 0, which is not fixed"):
        kmeans(X, 3, **options)


def test_a_nan_is_named():
    with pytest.raises(ValueError, match="row 1"):
        assign([[0], [np.nan], [1]], [[0], [5]], balanced=True)


def test_memory_does_not_grow_with_the_clusters(rng):
    X = rng.random((40_000, 2))
    peak = peak_memory(
        lambda: kmeans(X, 1000, balanced=True, max_iter=1, random_state=0, n_threads=2)
    )
    assert peak < 1000 * len(X)  # which is one byte for each row and cluster


def test_tiny_clusters(rng):
    X = rng.normal(size=(600, 2))
    result = kmeans(X, 300, balanced=True, max_iter=2, random_state=0)
    costs = cdist(X, result.centers, "sqeuclidean").repeat(2, axis=1)
    assert (np.bincount(result.labels) == 2).all()
    assert result.inertia == pytest.approx(costs[linear_sum_assignment(costs)].sum(), rel=1e-11)


def fingerprint(n_threads):
    """Ties let many labels be cheapest, so the path to them must be the same too."""
    digest, draw = hashlib.sha256(), np.random.RandomState(0).randint
    for shape, k, options in [
        ((20_000, 2), 12, {"balanced": True}),
        ((2500, 40), 70, {"size_min": 30, "size_max": 40}),
        ((2500, 6), 9, {"balanced": True, "sample_weight": np.arange(2500) % 7 / 3}),
    ]:
        X = draw(6, size=shape) ** 3
        result = kmeans(X, k, random_state=0, max_iter=3, n_threads=n_threads, **options)
        digest.update(result.centers.tobytes() + result.labels.tobytes())
    return digest.hexdigest()


def test_the_same_bits_on_any_threads_and_build():
    wanted = fingerprint(1)
    assert fingerprint(3) == wanted
    command = [sys.executable, "-c", "import methods.test_limits as t; print(t.fingerprint(2))"]
    tests = os.path.dirname(os.path.dirname(__file__))
    for build in kmeans_core.info()["available_instruction_sets"]:
        environment = {**os.environ, "KMEANS_CORE_ISA": build}
        done = subprocess.run(command, env=environment, cwd=tests, capture_output=True)
        assert done.stdout.decode().strip() == wanted, done.stderr
