"""Life inside another program's process: forks, signals, threads, limits and neighbours."""

import gc
import os
import signal
import subprocess
import sys
import textwrap
import threading
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib.util import find_spec
from itertools import permutations

import numpy as np
import pytest
import scipy.sparse
from threadpoolctl import threadpool_info, threadpool_limits

import kmeans_core
from kmeans_core._core import backend as backend_module

linux = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")
posix = pytest.mark.skipif(os.name != "posix", reason="needs fork and interval timers")
openmp = pytest.mark.skipif(not kmeans_core.info()["openmp"], reason="built without OpenMP")

OPENMP_SETTINGS = ("OMP_", "GOMP_", "KMP_")
PRELUDE = """
import os, sys
import numpy as np

X = np.random.default_rng(0).random((20_000, 12))

def fit(X=X, k=30, **options):
    import kmeans_core
    result = kmeans_core.kmeans(X, k, random_state=0, max_iter=3, **options)
    return result.centers.tobytes(), result.labels.tobytes(), result.inertia

def threads_started_by_every_phase():
    sys.modules["sklearn"] = None  # not needed here, and slow to import
    import kmeans_core
    before = len(os.listdir("/proc/self/task"))
    for options in {"refine": True}, {"init": "k-means||"}, {"metric": "manhattan"}:
        fit(**options)
    fit(X[:, :2])
    model = kmeans_core.MiniBatchKMeans(30, metric="cosine", max_iter=1).fit(X)
    model.predict(X), model.transform(X), model.score(X)
    return len(os.listdir("/proc/self/task")) - before
"""


def run(code, **environment):
    """The words that `code` prints in a new process."""
    inherited = {n: v for n, v in os.environ.items() if not n.startswith(OPENMP_SETTINGS)}
    done = subprocess.run(
        [sys.executable, "-P", "-c", PRELUDE + textwrap.dedent(code)],
        env=inherited | environment,
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


def fit(X, k, **options):
    result = kmeans_core.kmeans(X, k, **{"random_state": 0, "max_iter": 5, **options})
    return result.centers.tobytes(), result.labels.tobytes(), result.inertia


# Forks

FORK = """
import signal
expected = fit(n_threads=3)
if os.fork() == 0:
    signal.alarm(60)
    os._exit(fit(n_threads=3) != expected)
print(os.wait()[1], fit(n_threads=3) == expected)
"""


@posix
@pytest.mark.parametrize("environment", [{}, {"KMP_INIT_AT_FORK": "FALSE"}])
def test_a_forked_child_gives_its_parents_answer(environment):
    assert run(FORK, **environment) == ["0", "True"]


@posix
def test_a_fork_while_another_thread_fits():
    busy = "import threading\nfit()\nthreading.Thread(target=fit, args=(X, 3000)).start()\n"
    assert run(busy + FORK) == ["0", "True"]


@posix
def test_a_fork_keeps_the_limit_on_threads():
    code = """
        import kmeans_core, threadpoolctl
        fit(n_threads=2)
        with threadpoolctl.threadpool_limits(1):
            if os.fork() == 0:
                os._exit(kmeans_core.info()["threads"])
            print(os.waitstatus_to_exitcode(os.wait()[1]), kmeans_core.info()["threads"])
    """
    assert run(code) == ["1", "1"]


# Limits on threads

V1, V2 = "4:cpu,cpuacct:/pod/job\n3:memory:/other\n", "0::/pod/job\n"


@pytest.mark.parametrize(
    ("groups", "files", "cpus"),
    [
        (V2, {"pod/job/cpu.max": "100000 100000"}, 1),
        (V2, {"pod/job/cpu.max": "250000 100000"}, 3),
        (V2, {"pod/job/cpu.max": "5000 100000"}, 1),
        (V2, {"pod/job/cpu.max": "max 100000"}, np.inf),
        (V2, {"pod/job/cpu.max": "800000 100000", "pod/cpu.max": "200000 100000"}, 2),
        (V2, {"other/cpu.max": "100000 100000"}, np.inf),
        ("0::/\n", {"cpu.max": "200000 100000"}, 2),
        (V1, {"cpu/pod/cpu.cfs_quota_us": "150000", "cpu/pod/cpu.cfs_period_us": "50000"}, 3),
        # A container sees the host's name for its group, and that group at the mount's root.
        (V1, {"cpu/cpu.cfs_quota_us": "100000", "cpu/cpu.cfs_period_us": "100000"}, 1),
        (V1, {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, np.inf),
        ("", {}, np.inf),
    ],
)
def test_the_quota_is_read_from_the_cgroups(tmp_path, groups, files, cpus):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in {"proc/self/cgroup": groups, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert backend_module.cpu_quota(f"{tmp_path}/") == cpus


LARGE_HOST = "os.sched_getaffinity = lambda pid: set(range(64))\n"
QUOTA = "import kmeans_core\nkmeans_core._core.backend.cpu_quota = lambda: {}\n"


@linux
@openmp
@pytest.mark.parametrize(
    ("setup", "environment", "threads"),
    [
        (LARGE_HOST + QUOTA.format(1), {}, 1),
        (LARGE_HOST + QUOTA.format(2), {}, 2),
        (QUOTA.format(8) + "os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])\n", {}, 1),
        (QUOTA.format(8) + "import threadpoolctl\nthreadpoolctl.threadpool_limits(1)\n", {}, 1),
        (QUOTA.format(8), {"OMP_NUM_THREADS": "1"}, 1),
        (QUOTA.format(8), {"OMP_THREAD_LIMIT": "1"}, 1),
    ],
    ids=["quota 1", "quota 2", "affinity", "threadpoolctl", "num threads", "thread limit"],
)
def test_every_phase_keeps_to_the_limit(setup, environment, threads):
    report = "print(kmeans_core.info()['threads'], 1 + threads_started_by_every_phase())"
    assert run(setup + report, **{"OMP_NUM_THREADS": "64", **environment}) == [str(threads)] * 2


CPUS = sorted(os.sched_getaffinity(0))[:2] if sys.platform == "linux" else []
BEFORE_IMPORT = "os.sched_setaffinity(0, {})\n"


@openmp
@pytest.mark.skipif(len(CPUS) < 2, reason="needs Linux and two CPUs")
@pytest.mark.parametrize(
    "binding",
    [
        {"OMP_PROC_BIND": "true"},
        {"OMP_PLACES": "cores"},
        {"OMP_PLACES": "threads", "OMP_PROC_BIND": "spread"},
        {"GOMP_CPU_AFFINITY": " ".join(map(str, CPUS))},
    ],
    ids=" ".join,
)
@pytest.mark.parametrize(
    ("setup", "threads"),
    [
        (BEFORE_IMPORT.format(CPUS) + QUOTA.format(8), 2),
        (BEFORE_IMPORT.format(CPUS) + QUOTA.format(1), 1),
        (BEFORE_IMPORT.format(CPUS[:1]) + QUOTA.format(8), 1),
    ],
    ids=["free", "quota", "taskset"],
)
def test_a_pinned_thread_is_not_a_limit(binding, setup, threads):
    report = """
print(kmeans_core.info()["threads"], 1 + threads_started_by_every_phase())
import threading
threading.Thread(target=lambda: print(kmeans_core.info()["threads"])).start()
"""
    assert run(setup + report, OMP_NUM_THREADS="64", **binding) == [str(threads)] * 3


@openmp
@pytest.mark.skipif(len(CPUS) < 2, reason="needs Linux and two CPUs")
def test_limits_hold_beside_pinning():
    start, report = "import kmeans_core\nfit()\n", "print(kmeans_core.info()['threads'])"
    one_place = "{" + ",".join(map(str, CPUS)) + "}"
    narrowed = start + f"os.sched_setaffinity(0, {CPUS[:1]})\n"
    assert run(narrowed + report, OMP_PLACES=one_place) == ["1"]
    assert run(start + report, OMP_PLACES="threads", OMP_PROC_BIND="master") == ["1"]


@openmp
def test_a_smaller_team_than_was_asked_for_does_all_the_work():
    assert run("print(fit(n_threads=5) == fit(n_threads=1))", OMP_THREAD_LIMIT="2") == ["True"]


@pytest.mark.skipif(bool(kmeans_core.info()["openmp"]), reason="built with OpenMP")
def test_a_build_without_openmp_has_one_thread():
    assert kmeans_core.info()["threads"] == backend_module.thread_count(4) == 1


# Ctrl-C and the GIL


def rows(n, d):
    """Overlapping windows on one short array: much work in little memory."""
    values = np.random.default_rng(0).random(n + d, dtype=np.float32)
    return np.lib.stride_tricks.sliding_window_view(values, d)[:n]


def long_fit(n, d, k, seeded=True, **options):
    X = rows(n, d)
    init = X[:k] if seeded else "k-means++"
    return lambda: kmeans_core.kmeans(X, k, init=init, n_threads=2, **options)


def long_sums():
    """Alone, because in a fit the labels take longer."""
    kernels, labels = backend_module.kernels, np.arange(2_000_000, dtype=np.int32) % 500
    X = kernels.Rows(rows(len(labels), 8000))
    return lambda: kernels.Sums(X, None, 500, kernels.Team(2)).follow(labels)


def long_transform():
    X = rows(20_000, 4000)
    model = kmeans_core.KMeans.from_centers(X[:1000], metric="manhattan", n_threads=2)
    return lambda: model.transform(X)


# Each prepares a call that takes two threads many seconds, nearly all in the phase named.
LONG_CALLS = {
    "silhouette": lambda: (
        lambda: kmeans_core.silhouette_score(rows(2**20, 8), np.arange(2**20) % 3)
    ),
    "seeding": lambda: long_fit(200_000, 500, 5000, seeded=False),
    "one iteration": lambda: long_fit(400_000, 300, 20_000),
    "sums": long_sums,
    "medians": lambda: long_fit(100_000, 5000, 1, metric="manhattan"),
    "refine": lambda: long_fit(3000, 20, 100, refine=10_000),
    "size limits": lambda: long_fit(200_000, 2, 4000, balanced=True, tol=0),
    "transform": long_transform,
    "codebook": lambda: partial(
        kmeans_core.Codebook(rows(40_000, 300), metric="manhattan").assign,
        rows(100_000, 300),
        n_threads=2,
    ),
    "levels": lambda: partial(
        kmeans_core.kmeans_many, rows(200_000, 500)[:, :, None], 16, refine=True, n_threads=2
    ),
}


@posix
@pytest.mark.unsanitized
@pytest.mark.parametrize("phase", LONG_CALLS)
def test_long_work_hears_signals_and_frees_the_gil(phase, rng):
    """Waits are counted in CPU time, which other processes do not lengthen."""
    X = rng.random((5000, 5))
    expected, call = fit(X, 9), LONG_CALLS[phase]()
    heard, gil_waits, finished = [time.thread_time()], [], threading.Event()

    def listen(*_):
        heard.append(time.thread_time())
        if heard[-1] - heard[0] > 1:
            signal.setitimer(signal.ITIMER_REAL, 0)
            raise KeyboardInterrupt

    def wait_for_gil():
        while not finished.is_set():
            start = time.process_time()
            time.sleep(0.001)
            gil_waits.append(time.process_time() - start)

    previous = signal.signal(signal.SIGALRM, listen)
    with ThreadPoolExecutor(1) as pool:
        pool.submit(wait_for_gil)
        signal.setitimer(signal.ITIMER_REAL, 0.01, 0.01)
        try:
            with pytest.raises(KeyboardInterrupt):
                call()
            heard.append(time.thread_time())
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
            signal.signal(signal.SIGALRM, previous)
            finished.set()
    assert np.diff(heard).max() < 0.5
    assert max(gil_waits) < 0.5
    assert fit(X, 9) == expected


def test_ctrl_c_stops_a_fit():
    call = LONG_CALLS["one iteration"]()
    timer = threading.Timer(0.3, signal.raise_signal, [signal.SIGINT])
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    timer.start()
    try:
        with pytest.raises(KeyboardInterrupt):
            call()
    finally:
        timer.cancel()
        signal.signal(signal.SIGINT, previous)


# Python threads


@pytest.fixture
def jobs(rng):
    """Arguments of `fit` that between them reach every screen and search."""
    X = rng.random((3000, 130))
    return [
        (X[:, :2], 20, {}),
        (X[:, :9], 5, {"refine": True}),
        (X[:, :1], 5, {"refine": True}),
        (X.astype(np.float32), 140, {}),
        ((X * 255).astype(np.uint8), 9, {"init": "k-means||"}),
        (X[:, :9], 4, {"metric": "manhattan"}),
        (X[:, :9], 4, {"metric": "minkowski", "p": 3}),
        (scipy.sparse.csr_array(X * (X > 0.9)), 9, {"metric": "cosine"}),
    ]


def test_four_threads_that_fit_get_the_serial_results(jobs):
    expected = [fit(X, k, **options) for X, k, options in jobs]
    settings = threadpool_info(), dict(os.environ), kmeans_core.info()
    with ThreadPoolExecutor(4) as pool:
        fits = [pool.submit(fit, X, k, n_threads=2, **options) for X, k, options in jobs * 2]
    assert [result.result() for result in fits] == expected * 2
    assert (threadpool_info(), dict(os.environ), kmeans_core.info()) == settings


def test_four_threads_that_share_a_model_get_the_serial_results(rng):
    model = kmeans_core.KMeans(40, random_state=0).fit(rng.random((2000, 20)))
    batches = [rng.random((n, 20)) for n in (1, 7, 300, 5000) * 10]

    def use(X):
        return model.predict(X).tobytes(), model.transform(X).tobytes(), model.score(X)

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(use, batches)) == list(map(use, batches))


def test_n_threads_leaves_the_limit_as_it_was(rng):
    with threadpool_limits(1):
        fit(rng.random((5000, 5)), 9, n_threads=3)
        assert kmeans_core.info()["threads"] == 1


@pytest.mark.unsanitized
def test_the_kernels_fit_in_musls_128_kb_of_stack():
    code = """
        import threading, scipy.sparse
        wide = np.tile(X[:3000], 12)
        def work():
            for rows in X[:, :1], X[:, :2], X, wide, scipy.sparse.csr_array(X):
                fit(rows[:3000], 140, n_threads=2, refine=True)
            fit(metric="minkowski", p=3, n_threads=2)
            print("done")
        fit()
        threading.stack_size(128 * 1024)
        threading.Thread(target=work).start()
    """
    assert run(code, OMP_STACKSIZE="128K") == ["done"]


# Memory


@pytest.mark.unsanitized
def test_ten_thousand_fits_leak_nothing(jobs):
    small = np.arange(40.0).reshape(20, 2) ** 2
    spoiled = np.where(small == 1, np.nan, small)

    def held_after_round(small_fits):
        for X, k, options in jobs:
            fit(X[:1100], k, max_iter=2, **options)
        for seed in range(small_fits):
            fit(small, 3, random_state=seed)
            with pytest.raises(ValueError, match="NaN"):
                fit(spoiled, 3)
        gc.collect()
        return tracemalloc.get_traced_memory()[0], sys.getrefcount(small)

    tracemalloc.start()
    try:
        before = [held_after_round(500) for _ in range(2)][-1]
        after = [held_after_round(2000) for _ in range(5)][-1]
    finally:
        tracemalloc.stop()
    assert after[0] - before[0] < 10_000
    assert after[1] == before[1]


@linux
@pytest.mark.unsanitized
def test_a_failed_allocation_is_a_memory_error():
    """The limit rises in small steps, so that one allocation after another is the one to fail."""
    code = """
        import mmap, resource
        tall = np.tile(X, (10, 1))
        for rows, options in (tall, {}), (tall[:, :2], {}), (tall, {"metric": "manhattan"}):
            expected, failures = fit(rows, **options), 0
            while True:
                with open("/proc/self/statm") as file:
                    used = int(file.read().split()[0]) * mmap.PAGESIZE
                resource.setrlimit(resource.RLIMIT_AS, (used + 500_000 * (1 + failures), -1))
                try:
                    result = fit(rows, **options)
                    break
                except MemoryError:
                    failures += 1
                finally:
                    resource.setrlimit(resource.RLIMIT_AS, (-1, -1))
            print(failures > 2 and result == expected)
    """
    assert run(code, MALLOC_MMAP_THRESHOLD_="65536", OMP_NUM_THREADS="1") == ["True"] * 3


@pytest.mark.parametrize(
    ("shape", "k", "message"),
    [
        ((2**40 + 1, 1), 2, "maximum of 1099511627776"),
        ((2, 2**31), 2, "maximum of 2147483647"),
        ((2**39, 1), 2**24 + 1, "from 1 to 16777216"),
    ],
)
def test_input_past_a_limit_is_refused_unread(shape, k, message):
    with pytest.raises(ValueError, match=message):
        kmeans_core.kmeans(np.broadcast_to(np.float32(1), shape), k)


# Neighbours


def test_the_functions_import_nothing_but_numpy():
    code = """
        before = set(sys.modules)
        fit(refine=True)
        print(*{name.split(".")[0] for name in set(sys.modules) - before})
    """
    names = set(run(code)) - sys.stdlib_module_names - {"numpy"}
    assert {name for name in names if "cython" not in name} == {"kmeans_core"}


# Each imports a library, and runs its OpenMP threads.
NEIGHBOURS = {
    "kmeans_core": "assert fit(n_threads=2) == fit(n_threads=1)",
    "sklearn": "import sklearn.cluster; sklearn.cluster.KMeans(5, max_iter=2).fit(X)",
    "faiss": "import faiss; faiss.Kmeans(12, 5, niter=2).train(X.astype('f4'))",
    "torch": "import torch; torch.tensor(X).exp().sum()",
}
PRESENT = [name for name in NEIGHBOURS if name != "kmeans_core" and find_spec(name)]


@pytest.mark.unsanitized
@pytest.mark.parametrize("order", [o for n in PRESENT for o in permutations(["kmeans_core", n])])
def test_beside_another_openmp_library(order):
    code = "".join(NEIGHBOURS[name] + "\n" for name in order * 2)
    if os.name == "posix":
        assert run(code + FORK) == ["0", "True"]
    else:
        assert run(code + "print('done')") == ["done"]
