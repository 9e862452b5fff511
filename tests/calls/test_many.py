"""kmeans_many gives the bits of a loop of kmeans."""

import os
import signal
import subprocess
import sys
import threading
import tracemalloc
from collections import deque
from dataclasses import replace
from functools import partial
from unittest.mock import patch

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st
from reference import LAYOUTS, SHAPES, blobs

from kmeans_core import kmeans, kmeans_many
from kmeans_core._core.tuning import TUNING
from kmeans_core._methods import many

pytestmark = pytest.mark.filterwarnings("ignore:Number of distinct clusters")

RANDOM_STATES = {
    "seed": lambda: 5,
    "RandomState": lambda: np.random.RandomState(5),
    "Generator": lambda: np.random.default_rng(5),
    "global": lambda: np.random.mtrand._rand.seed(5),
}
OPTIONS = [
    {},
    {"init": "random", "n_init": 3},
    {"n_init": 2, "max_samples": 100},
    {"init": np.eye(4, 3), "max_samples": 100},
    {"init": "k-means||"},
    {"init": lambda X, k, random_state: random_state.normal(size=(k, 3))},
    {"refine": True},
    {"metric": "cosine", "tol": 0},
    {"metric": "manhattan", "max_iter": 2},
    {"balanced": True},
    {"fixed": np.eye(4, 3)},
    {"fixed": np.eye(1, 3)},
    {"algorithm": "hierarchical"},
]


@pytest.fixture(autouse=True, scope="module")
def _small_problems_are_spread_and_blocks_are_short():
    with patch.object(
        many, "TUNING", replace(TUNING, spread_from_work=0, values_to_level_at_once=3000)
    ):
        yield


def assert_as_a_loop(problems, k, weights=None, make_state=lambda: 0, **options):
    def next_draw(state):
        return None if isinstance(state, int) else (state or np.random).random()

    state = make_state()
    found = kmeans_many(problems, k, weights, random_state=state, n_threads=3, **options)
    after, state = next_draw(state), make_state()
    assert len(found.centers) == len(found.labels) == len(problems)
    for i, X in enumerate(problems):
        own = None if weights is None else weights[i]
        one = kmeans(X, k, sample_weight=own, random_state=state, **options)
        assert found.centers[i].tobytes() == one.centers.tobytes()
        np.testing.assert_array_equal(found.labels[i], one.labels, strict=True)
        assert (found.inertia[i], found.n_iter[i]) == (one.inertia, one.n_iter)
    assert next_draw(state) == after


@pytest.mark.parametrize("state", RANDOM_STATES)
@pytest.mark.parametrize("options", OPTIONS)
def test_every_kind_of_fit_and_of_random_state(rng, options, state):
    problems = [blobs(rng, n, 3, 6) for n in (300, 90, 280, 60, 310, 250, 70, 300)]
    weights = [rng.random(len(X)) if i % 3 else None for i, X in enumerate(problems)]
    assert_as_a_loop(problems, 4, weights, RANDOM_STATES[state], **options)


@settings(max_examples=3 * settings().max_examples)
@given(
    st.integers(0, 2**32),
    st.sampled_from(sorted(SHAPES)),
    st.sampled_from(sorted(LAYOUTS)),
    st.sampled_from("dfdfeiB"),
    st.sampled_from([1, 7, 40, 128, 2100]),
    st.sampled_from(["none", "none", "array", "list"]),
)
def test_rows_of_a_matrix_as_problems_of_one_column(seed, shape, layout, dtype, n, weighting):
    rng = np.random.default_rng(seed)
    matrix = SHAPES[shape](rng, n, 6).T
    matrix = matrix if dtype in "df" else np.clip(matrix * 9, 0, 200)
    matrix = LAYOUTS[layout](matrix.astype(dtype))
    weights = rng.lognormal(sigma=3, size=(6, n)) * (rng.random((6, n)) > 0.2)
    weights[:, 0] = 1
    weights = {"none": None, "array": weights, "list": [None, 2, *weights[2:]]}[weighting]
    before, k = matrix.copy(), int(rng.integers(min(n, 20))) + 1
    assert_as_a_loop(matrix[:, :, None], k, weights, refine=True)
    np.testing.assert_array_equal(matrix, before)


def test_columns_near_the_limits_of_float64_get_fits_of_their_own(rng):
    matrix = rng.normal(size=(3, 50)) * [[1], [1e146], [1e-146]]
    assert_as_a_loop(matrix[:, :, None], 4, refine=True)
    assert kmeans_many(matrix[:, :, None], 4, refine=True).n_iter[1] > 0


def test_any_tables_and_a_start_for_each(rng):
    tables = blobs(rng, 600, 3, 5).reshape(3, 200, 3)
    assert_as_a_loop([tables[0].tolist(), scipy.sparse.csr_array(tables[1]), tables[2]], 4)
    for init in tables[:, :4], list(tables[:, :4]):
        found = kmeans_many(list(tables), 4, init=init)
        assert found.inertia.tolist() == [kmeans(X, 4, init=X[:4]).inertia for X in tables]


@pytest.mark.parametrize(
    "hold", [deque, lambda each: dict(enumerate(each)).values(), partial(np.array, dtype="O")]
)
def test_tables_and_weights_of_unequal_lengths_in_any_container(rng, hold):
    tables, weights = [rng.random((n, 2)) for n in (9, 30)], [rng.random(n) for n in (9, 30)]
    found = kmeans_many(hold(tables), 3, hold(weights), random_state=0)
    assert found.inertia.tolist() == [
        kmeans(X, 3, sample_weight=own, random_state=0).inertia
        for X, own in zip(tables, weights, strict=True)
    ]
    columns = rng.random((2, 9, 1))
    found = kmeans_many(columns, 3, hold([weights[0], None]), refine=True)
    assert found.inertia[0] == kmeans(columns[0], 3, sample_weight=weights[0], refine=True).inertia


def test_an_iterator_is_refused_since_it_may_refill_one_buffer(rng):
    tables, weights = rng.random((3, 30, 2)), rng.random((3, 30))
    with pytest.raises(ValueError, match=r"problems must be .* not an iterator"):
        kmeans_many(iter(tables), 2)
    with pytest.raises(ValueError, match=r"sample_weight must be .* not an iterator"):
        kmeans_many(tables, 2, iter(weights))


def test_levels_with_subnormal_weights():
    column, weights = np.array([[0.0], [1], [10.3], [11]]), np.array([1, 1, 5e-324, 1e-310])
    found = kmeans_many(column[None], 3, weights[None], refine=True)
    wanted = kmeans(column, 3, sample_weight=weights, refine=True)
    assert found.centers[0].tolist() == wanted.centers.tolist() == [[0], [1], [10.65]]


def test_groups_of_a_frame_are_refused_by_name():
    groups = pytest.importorskip("pandas").DataFrame({"a": range(6)}).groupby([0, 1] * 3)
    with pytest.raises(ValueError, match=r"list of tables\. Got a DataFrameGroupBy"):
        kmeans_many(groups, 2)


@pytest.mark.parametrize(("n", "spread"), [(2000, True), (50_000, False)])
def test_a_long_pass_after_a_sample_stays_where_ctrl_c_can_end_it(rng, n, spread):
    threads = set()

    def fit(*arguments, real=many.fit):
        threads.add(threading.current_thread())
        return real(*arguments)

    tuning = replace(many.TUNING, spread_up_to_work=1e5)
    with patch.multiple(many, fit=fit, thread_count=int, TUNING=tuning):
        kmeans_many(rng.random((2, n, 2)), 4, max_samples=100, n_threads=2)
    assert (threading.current_thread() not in threads) == spread


def test_slices_are_read_in_place_on_several_threads(rng):
    X = rng.normal(size=(4000, 4 * 64)).astype(np.float32)
    slices, threads = X.reshape(-1, 4, 64).transpose(1, 0, 2), set()
    together = threading.Barrier(2, timeout=60)

    def fit(data, *arguments, real=many.fit):
        assert np.shares_memory(data.source, X)
        threads.add(threading.get_ident())
        together.wait()
        return real(data, *arguments)

    with patch.object(many, "fit", fit), patch.object(many, "thread_count", int):
        found = kmeans_many(slices, 8, n_threads=2, max_iter=3)
    assert len(threads) == 2
    assert (found.centers.shape, found.labels.shape) == ((4, 8, 64), (4, 4000))
    assert_as_a_loop(slices, 8, max_iter=3)


@pytest.mark.skipif(sys.platform != "linux", reason="needs sched_getaffinity")
def test_its_threads_leave_the_core_that_openmp_pins_the_caller_to():
    code = """
import os
allowed = os.sched_getaffinity(0)
import numpy as np, kmeans_core
from kmeans_core._methods import many
if not kmeans_core.info()["openmp"]:
    raise SystemExit
def fit(*arguments, real=many.fit):
    assert os.sched_getaffinity(0) == allowed
    return real(*arguments)
many.fit = fit
kmeans_core.kmeans_many(np.random.default_rng(0).random((4, 5000, 8)), 16, n_threads=2)
"""
    environment = os.environ | {"OMP_PROC_BIND": "true"}
    subprocess.run([sys.executable, "-P", "-c", code], env=environment, check=True)


def test_one_column_problems_take_little_more_than_their_results(rng):
    matrix = rng.normal(size=(2000, 256)).astype(np.float32)
    tracemalloc.start()
    kmeans_many(matrix[:, :, None], 4, refine=True, n_threads=2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.3 * matrix.nbytes


@pytest.mark.parametrize(("d", "options"), [(1, {"refine": True}), (2, {})])
def test_errors_name_the_first_bad_problem(rng, d, options):
    problems, weights = rng.normal(size=(200, 50, d)), np.ones((200, 50))
    threads = threading.active_count()
    weights[190, 3] = -1
    with pytest.raises(ValueError, match=r"Problem 190: sample_weight .* -1\.0 at row 3"):
        kmeans_many(problems, 3, weights, n_threads=2, **options)
    problems[[130, 150], 7, 0] = np.nan
    with pytest.raises(ValueError, match=r"Problem 130: Input X contains NaN .* row 7"):
        kmeans_many(problems, 3, n_threads=2, **options)
    problems[20] *= 1e200
    with pytest.raises(ValueError, match="Problem 20: The values are too large"):
        kmeans_many(problems, 3, n_threads=2, **options)
    assert threading.active_count() == threads


@pytest.mark.parametrize("random_state", [0, None])
def test_ctrl_c_ends_the_fits_on_the_other_threads(rng, random_state):
    problems, threads = rng.normal(size=(6, 500, 4)), threading.active_count()
    timer = threading.Timer(0.1, signal.raise_signal, [signal.SIGINT])
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    timer.start()
    try:
        with pytest.raises(KeyboardInterrupt):
            kmeans_many(problems, 9, n_init=10**9, n_threads=2, random_state=random_state)
    finally:
        timer.join()
        signal.signal(signal.SIGINT, previous)
    assert threading.active_count() == threads


@pytest.mark.parametrize("options", [{"refine": True}, {}])
def test_too_few_distinct_rows_warn(options):
    with pytest.warns(UserWarning, match=r"distinct clusters \(2\)"):
        kmeans_many(np.array([[1, 2, 3, 4], [1, 1, 5, 5]])[:, :, None], 3, **options)


@pytest.mark.parametrize(
    ("problems", "options", "message"),
    [
        (np.ones((4, 9)), {}, r"3-D array.*matrix\[:, :, None\]"),
        ({"a": np.eye(3)}, {}, "list of tables. Got a dict"),
        ([], {}, "at least one problem"),
        (scipy.sparse.eye(3), {}, "3-D array"),
        (np.ones((2, 0, 1)), {"refine": True}, "Problem 0: X has 0 sample"),
        (np.ones((2, 1, 1)), {"refine": True}, "Problem 0: n_samples=1"),
        ([np.eye(3), np.ones((1, 3))], {}, "Problem 1: n_samples=1"),
        ([np.eye(3), np.eye(4)], {}, "Problem 1: X has 4 columns, but problem 0 has 3"),
        ([np.eye(3), [["a"] * 3]], {}, "Problem 1: .* text"),
        ([np.eye(3)], {"sample_weight": np.ones(3)}, "one entry for each of 1 problems"),
        ([np.eye(3)], {"sample_weight": 2}, "only one int"),
        ([np.eye(3)], {"init": np.ones((2, 2, 3))}, "init needs one entry"),
        ([np.eye(3)], {"history": True}, "history cannot be used with kmeans_many"),
        ([np.eye(3)], {"callback": print}, "callback cannot be used with kmeans_many"),
    ],
)
def test_bad_input_is_named(problems, options, message):
    with pytest.raises(ValueError, match=message):
        kmeans_many(problems, 2, **options)
