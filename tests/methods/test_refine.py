"""refine=True keeps the promises of a plain fit, and finds better optima."""

import csv
import itertools
import os
import signal
import subprocess
import sys

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from reference import assert_consistent, blobs, costs, peak_memory, problems

from kmeans_core import assign, info, kmeans

LABELLED = ["s1", "s2", "s3", "s4", "a1", "a2", "a3", "unbalance", "birch1", "birch2", "d31", "r15"]
METRICS = {
    1: {"metric": "manhattan"},
    2: {},
    3: {"metric": "minkowski", "p": 3},
    np.inf: {"metric": "minkowski", "p": np.inf},
}


def assert_one_center_each(centers, true_centers):
    gaps = costs(centers, true_centers)
    assert len(set(gaps.argmin(0))) == len(set(gaps.argmin(1))) == len(true_centers)


@pytest.mark.filterwarnings("ignore:Number of distinct clusters")
@given(problems(most_rows=900, most_clusters=40), st.sampled_from([2, 2, 2, 2, 1, np.inf]))
def test_it_is_exact_and_never_worse_than_the_plain_fit(problem, p):
    X, k, weights = problem
    options = {"sample_weight": weights, "random_state": 0, **METRICS[p]}
    refined = kmeans(X, k, refine=True, **options)
    assert_consistent(X, refined, weights, p)
    plain = kmeans(X, k, **options)
    assert refined.inertia <= plain.inertia
    assert refined.centers.dtype == plain.centers.dtype
    assert refined.centers.shape == plain.centers.shape


@pytest.mark.parametrize("seed", range(8))
def test_it_finds_the_best_of_all_partitions_of_a_few_rows(seed):
    rng = np.random.default_rng(seed)
    X, weights = rng.normal(size=(9, 3)), rng.uniform(0.2, 5, 9)
    members = np.eye(3)[list(itertools.product(range(3), repeat=9))] * weights[:, None]
    sums = np.einsum("pij,id->pjd", members, X)
    explained = ((sums**2).sum(2) / np.maximum(members.sum(1), 1e-9)).sum(1)
    best = weights @ (X**2).sum(1) - explained.max()
    result = kmeans(X, 3, sample_weight=weights, refine=True, random_state=seed)
    assert result.inertia == pytest.approx(best)


@pytest.mark.parametrize("weighted", [False, True])
def test_no_single_row_gains_by_moving(rng, weighted):
    """In wide noise nearly any partition is stable under Lloyd's loop, but not under such moves."""
    X = rng.normal(size=(300, 40)) + 1e6
    weights = rng.uniform(0.5, 2, (300, 1)) if weighted else np.ones((300, 1))

    def rows_that_gain(refine):
        result = kmeans(X, 10, sample_weight=weights[:, 0], refine=refine, random_state=0, tol=0)
        own = result.labels[:, None] == np.arange(10)
        totals = (own * weights).sum(0)
        others = np.maximum(totals + np.where(own, -weights, weights), 1e-9)
        changes = costs(X, result.centers) * totals / others
        return np.count_nonzero(changes.argmin(1) != result.labels)

    assert rows_that_gain(False) > 20
    assert rows_that_gain(True) == 0


@pytest.mark.parametrize(
    ("n", "store", "options"),
    [
        *((2000, np.float64, options) for options in METRICS.values()),
        (2000, np.float32, {"metric": "cosine"}),
        (2000, scipy.sparse.csr_array, {}),
        (2000, scipy.sparse.csr_array, {"metric": "cosine", "empty": "keep"}),
        (40_000, np.float32, {}),
    ],
)
def test_every_group_gets_a_centre_from_random_rows(rng, n, store, options):
    means = rng.normal(size=(30, 9))
    means *= 40 / np.linalg.norm(means, axis=1, keepdims=True)
    X = store(means[rng.integers(30, size=n)] + rng.normal(size=(n, 9)))
    start = {"init": "random", "n_init": 1, "random_state": 0}
    result = kmeans(X, 30, refine=True, **start, **options)
    assert result.inertia < 0.7 * kmeans(X, 30, **start, **options).inertia
    assert_one_center_each(result.centers * (40 if "cosine" in options.values() else 1), means)
    distance = {name: options[name] for name in options.keys() & {"metric", "p"}}
    np.testing.assert_array_equal(result.labels, assign(X, result.centers, **distance))


def test_a_fill_value_and_rows_without_weight_do_not_disturb_the_search(rng):
    means = 12.0 * np.array(list(itertools.product(range(5), repeat=2)))
    X = np.vstack([means.repeat(30, 0) + rng.normal(size=(750, 2)), [[9.96921e36, 0], [500, 500]]])
    weights = np.append(np.ones(751), 0)
    result = kmeans(X, 26, sample_weight=weights, init=X[:26], refine=True, random_state=0)
    assert_one_center_each(result.centers, np.vstack([means, X[750]]))


def test_more_effort_carries_on_from_less(rng):
    X = rng.random((3000, 4))
    inertias = [kmeans(X, 70, refine=effort, random_state=1).inertia for effort in (0, True, 1, 4)]
    assert inertias[0] > inertias[1] == inertias[2] > inertias[3]


def test_history_and_callback_go_on_with_each_improvement(rng):
    X, seen = rng.random((800, 3)), []
    plain = kmeans(X, 30, random_state=0, history=True)
    result = kmeans(X, 30, random_state=0, history=True, refine=True, callback=seen.append)
    inertias = [state.inertia for state in result.history]
    assert inertias == [state.inertia for state in seen]
    assert inertias[: plain.n_iter + 1] == [state.inertia for state in plain.history]
    assert [state.iteration for state in result.history] == list(range(result.n_iter + 1))
    assert result.n_iter > plain.n_iter
    for before, after in itertools.pairwise(result.history[plain.n_iter :]):
        assert after.inertia < before.inertia
        assert after.n_moved == np.sum(assign(X, before.centers) != assign(X, after.centers))
    np.testing.assert_array_equal(result.history[-1].centers, result.centers)
    assert inertias[-1] == result.inertia == kmeans(X, 30, random_state=0, refine=True).inertia


@pytest.mark.parametrize("beyond_plain", [-2, 1])
def test_a_callback_stops_the_search(rng, beyond_plain):
    X = rng.random((800, 3))
    last = kmeans(X, 30, random_state=0).n_iter + beyond_plain
    result = kmeans(X, 30, random_state=0, refine=5, callback=lambda state: state.iteration == last)
    assert (result.stop_reason, result.n_iter) == ("callback", last)
    assert_consistent(X, result)


def test_a_callback_that_stops_a_later_start_prevents_the_search(rng):
    starts = []

    def stop_second_start(state):
        assert len(starts) < 2
        starts.extend([state] * (state.iteration == 0))
        return len(starts) == 2

    X = rng.random((800, 3))
    result = kmeans(X, 30, random_state=0, n_init=3, refine=True, callback=stop_second_start)
    assert result.stop_reason == "callback"


def test_a_search_on_a_sample_is_never_worse_on_all_rows(rng):
    X = rng.normal(size=(2000, 6))
    gains = []
    for seed in range(12):
        plain, refined = (
            kmeans(X, 8, max_samples=60, random_state=seed, refine=refine) for refine in (0, 1)
        )
        assert_consistent(X, refined)
        gains.append(plain.inertia - refined.inertia)
    assert min(gains) == 0 < max(gains)


def test_a_candidate_that_float64_cannot_measure_is_only_ruled_out():
    X = np.array([[0], [1e-200], [1], [2], [3]])
    options = {"init": [[0], [1], [2], [9], [10]], "empty": "keep", "random_state": 0}
    result = kmeans(X, 5, refine=True, **options)
    assert result.inertia <= kmeans(X, 5, **options).inertia
    assert result.stop_reason != "optimal"
    assert_consistent(X, result)


FINGERPRINT = """
import hashlib, sys
import numpy as np, scipy.sparse
from kmeans_core import kmeans

rng, digest = np.random.default_rng(0), hashlib.sha256()
for X, k, options in [
    (rng.random((5000, 2)), 40, {}),
    (rng.integers(4, size=(900, 5)), 20, {}),
    (rng.random((1200, 21)).astype("f"), 30, {"sample_weight": rng.random(1200)}),
    (scipy.sparse.csr_array(rng.random((400, 30)).round()), 9, {"metric": "cosine"}),
    (rng.random((1500, 4)), 12, {"metric": "manhattan"}),
    (np.arange(5000.0)[:, None], 37, {}),
    (rng.random((9000, 1)), 21, {"sample_weight": rng.random(9000)}),
]:
    result = kmeans(X, k, refine=True, random_state=0, n_threads=int(sys.argv[1]), **options)
    digest.update(result.centers.tobytes() + result.labels.tobytes() + b"%a" % result.inertia)
print(digest.hexdigest())
"""


def test_the_same_bits_for_any_instruction_set_and_threads(tmp_path):
    def fingerprint(name, threads):
        command = [sys.executable, "-c", FINGERPRINT, str(threads)]
        environment = os.environ | {"KMEANS_CORE_ISA": name}
        return subprocess.check_output(command, cwd=tmp_path, env=environment)

    names = info()["available_instruction_sets"]
    assert len({fingerprint(names[-1], 3), *(fingerprint(name, 1) for name in names)}) == 1


@pytest.mark.parametrize(("d", "k"), [(2, 20), (2, 300), (24, 300)])
def test_memory_stays_within_the_promise(rng, d, k):
    X = blobs(rng, 100_000, d, k, spread=30).astype(np.float32)
    peak = peak_memory(lambda: kmeans(X, k, refine=True, random_state=0, n_threads=2))
    assert peak <= X.nbytes + (64 if k < 256 else 128) * len(X) + 40 * 8 * k * d  # short lists


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs an interval timer")
def test_ctrl_c_ends_a_long_search_and_the_next_fit_works(rng):
    X = rng.random((4000, 8))
    expected = kmeans(X, 60, refine=True, random_state=0).inertia
    handler = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.1)
        with pytest.raises(KeyboardInterrupt):
            kmeans(X, 60, refine=5000, random_state=0)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, handler)
    assert kmeans(X, 60, refine=True, random_state=0).inertia == expected


def test_the_mean_gap_to_the_best_known_values_is_under_a_thousandth(shared):
    with open(shared / "data" / "best_known.csv", newline="") as file:
        known = list(csv.DictReader(file))
    gaps = []
    for problem in known:
        X = np.load(shared / "data" / f"{problem['dataset']}.npz")["X"]
        inertia = kmeans(X, int(problem["k"]), refine=True, random_state=0).inertia
        gaps.append(max(inertia / float(problem["sse"]) - 1, 0))
    assert np.mean(gaps) <= 1e-3


@pytest.mark.parametrize("name", [*LABELLED, "dim032", "dim128"])
def test_every_true_cluster_gets_its_own_centre(shared, name):
    stored = np.load(shared / "data" / f"{name}.npz")
    X, labels = stored["X"], stored["labels"]
    means = [X[labels == j].mean(axis=0) for j in range(labels.max() + 1)]
    for seed in range(3):
        assert_one_center_each(kmeans(X, len(means), refine=True, random_state=seed).centers, means)
