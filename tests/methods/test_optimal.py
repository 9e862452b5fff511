"""refine=True on one column, against the textbook recurrence."""

from fractions import Fraction
from itertools import accumulate

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st
from reference import assert_consistent, peak_memory

from kmeans_core import kmeans

pytestmark = pytest.mark.filterwarnings("ignore:Number of distinct clusters")

COLUMNS = {
    "normal": lambda rng, n: rng.normal(size=n),
    "groups": lambda rng, n: rng.normal(size=n) + 20 * rng.integers(5, size=n),
    "grid": lambda rng, n: np.arange(n, dtype=float),
    "equal groups": lambda rng, n: np.arange(n) % 4 + 100.0 * (np.arange(n) // 4),
    "duplicates": lambda rng, n: rng.integers(12, size=n).astype(float),
    "heavy tails": lambda rng, n: rng.lognormal(sigma=8, size=n) * rng.choice([-1, 1], n),
    "far groups": lambda rng, n: rng.normal(size=n) + 1e9 * rng.integers(-1, 2, n),
    "fill values": lambda rng, n: np.where(
        rng.random(n) < 0.2, rng.choice([-9.96921e36, 1e20, 9.96921e36], n), rng.normal(size=n)
    ),
    "tiny": lambda rng, n: rng.normal(size=n) * 1e-100,
}
WEIGHTS = {
    "none": lambda rng, n: None,
    "counts": lambda rng, n: np.append(rng.integers(4, size=n - 1), 1.0),
    "two scales": lambda rng, n: rng.choice([1e-8, 1e8], n),
    "all scales": lambda rng, n: 10.0 ** rng.uniform(-40, 40, n),
}


def exact_costs(x, weights):
    """costs[j][i] of the values j to i - 1, as fractions."""
    pairs = [(Fraction(value), Fraction(w)) for value, w in zip(x, weights, strict=True)]
    W, S, Q = ([0, *accumulate(w * value**p for value, w in pairs)] for p in range(3))
    ends = range(len(W))
    return np.array(
        [
            [Q[i] - Q[j] - (S[i] - S[j]) ** 2 / (W[i] - W[j]) if W[i] > W[j] else 0 for i in ends]
            for j in ends
        ],
        dtype=object,
    )


def rounded_costs(x, weights):
    """The same in float64, about each span's first value."""
    costs = np.zeros((len(x) + 1, len(x) + 1))
    for j in range(len(x)):
        W, S, Q = (np.cumsum(weights[j:] * (x[j:] - x[j]) ** p) for p in range(3))
        costs[j, j + 1 :] = Q - S * S / np.maximum(W, 1e-300)
    return costs


def least_cost(costs, k):
    best = costs[0]
    for _ in range(k - 1):
        best = (best[:, None] + costs).min(axis=0)
    return best[-1]


def check(x, weights, k, span_costs, **options):
    result = kmeans(x[:, None], k, sample_weight=weights, refine=True, **options)
    assert result.stop_reason == "optimal"
    assert_consistent(x[:, None], result, weights)
    weights = np.ones(len(x)) if weights is None else weights
    order = np.argsort(x)
    clusters = (order[result.labels[order] == j] for j in range(k))
    found = sum(span_costs(x[rows], weights[rows])[0, -1] for rows in clusters)
    best = least_cost(span_costs(x[order], weights[order]), k)
    assert float(found) == pytest.approx(float(best), rel=1e-9, abs=0)


@settings(max_examples=2 * settings().max_examples)
@given(st.integers(0, 2**32 - 1), st.sampled_from(list(COLUMNS)), st.sampled_from(list(WEIGHTS)))
def test_awkward_columns_against_exact_arithmetic(seed, column, weighting):
    rng = np.random.default_rng(seed)
    n = int(rng.integers(1, 36))
    x, weights, k = COLUMNS[column](rng, n), WEIGHTS[weighting](rng, n), int(rng.integers(n)) + 1
    check(x, weights, k, exact_costs)


@pytest.mark.parametrize("column", sorted(COLUMNS.keys() - {"duplicates"}))
@pytest.mark.parametrize("k", [4, 17, 150])
def test_longer_columns(rng, column, k):
    weights = rng.uniform(0.1, 9, 700) if k == 17 else None
    check(COLUMNS[column](rng, 700), weights, k, rounded_costs, random_state=0)


def test_every_k_of_a_grid_where_many_numbers_of_clusters_tie():
    X = np.arange(60.0)[:, None]
    for k in range(1, 61):
        size, larger = divmod(60, k)
        sizes = np.array([size + 1] * larger + [size] * (k - larger))
        best = ((sizes**3 - sizes) / 12).sum()
        assert kmeans(X, k, refine=True, random_state=0).inertia == pytest.approx(best)


@pytest.mark.parametrize("k", [7, 16, 23])
def test_many_values_in_groups_that_tie(k):
    """Ten equal grids, dense enough for a histogram to guess the penalty."""
    grid = np.arange(30_000.0)
    X = np.add.outer(1e6 * np.arange(10), grid).reshape(-1, 1)
    result = kmeans(X, k, refine=True, random_state=0)
    if k < 10:
        best = 10 * (30_000**3 - 30_000) / 12 + (10 - k) * 15_000 * 1e12
    else:
        parts = np.bincount(np.arange(k) % 10)
        best = (parts * ((30_000 / parts) ** 3 - 30_000 / parts) / 12).sum()
    assert result.inertia == pytest.approx(best, rel=1e-12)


def test_a_row_without_weight_gets_a_label_and_no_centre():
    X = [[0], [1], [10], [11], [1000]]
    result = kmeans(X, 2, sample_weight=[1, 1, 1, 1, 0], init=[[0], [1]], max_iter=1, refine=True)
    assert result.centers.ravel().tolist() == [0.5, 10.5]
    assert result.labels.tolist() == [0, 0, 1, 1, 1]


def test_it_needs_no_start_and_is_the_same_when_watched(rng):
    X, seen = rng.normal(size=(300, 1)), []
    plain = kmeans(X, 5, refine=True)
    watched = kmeans(X, 5, refine=True, history=True, callback=seen.append, init=X[:5])
    assert watched.centers.tobytes() == plain.centers.tobytes() == seen[0].centers.tobytes()
    assert watched.history == tuple(seen)
    assert (plain.n_iter, len(seen), seen[0].inertia) == (0, 1, plain.inertia)
    with pytest.raises(ValueError, match="shape of init"):
        kmeans(X, 5, refine=True, init=X[:4])


def test_storage_does_not_matter_and_the_input_is_not_sorted(rng):
    X = rng.integers(200, size=(3000, 1)).astype(np.float64)
    before = X.copy()
    forms = X, X.astype(np.uint8), X.astype(np.float32), scipy.sparse.csr_array(X)
    results = [kmeans(form, 9, refine=True, random_state=i) for i, form in enumerate(forms)]
    assert [r.inertia for r in results] == pytest.approx([results[0].inertia] * 4, rel=1e-9)
    assert results[2].centers.dtype == np.float32
    np.testing.assert_array_equal(X, before)


@pytest.mark.parametrize("options", [{"metric": "manhattan"}, {"max_samples": 50}])
def test_only_a_proven_optimum_is_called_optimal(rng, options):
    result = kmeans(rng.normal(size=(200, 1)), 4, refine=True, random_state=0, **options)
    assert result.stop_reason != "optimal"


@pytest.mark.parametrize(("k", "weighted"), [(3, False), (500, False), (16, True)])
def test_memory_does_not_grow_with_the_clusters(rng, k, weighted):
    X = rng.normal(size=(200_000, 1)).astype(np.float32)
    weights = rng.random(len(X)) if weighted else None
    peak = peak_memory(
        lambda: kmeans(X, k, sample_weight=weights, refine=True, random_state=0, n_threads=2)
    )
    assert peak <= X.nbytes + 64 * len(X)
