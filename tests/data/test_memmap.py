"""Memory maps are read in place, within 48 bytes a row, and give the bits of a fit in memory."""

import mmap
import subprocess
import sys

import numpy as np
import pytest
from reference import blobs, peak_memory

from kmeans_core import KMeans, kmeans
from kmeans_core._core import plan as plan_module
from kmeans_core._core.data import read_data
from kmeans_core._core.engine import LocalEngine
from kmeans_core._data import arrays as arrays_module
from kmeans_core._data.options import Options
from kmeans_core._methods import parallel_seeding as parallel_seeding_module

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="asks the Linux kernel")


@pytest.fixture
def mapped(tmp_path):
    def write(X, offset=0):
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.bin"
        path.write_bytes(bytes(offset) + X.tobytes("A"))
        return np.memmap(path, X.dtype, "r", offset, X.shape, "F" if np.isfortran(X) else "C")

    return write


@pytest.fixture
def as_if_huge(monkeypatch):
    """Take away the fixed allowances, which would hold all of a small file."""
    monkeypatch.setattr(plan_module, "_ON_DISK_BYTES", 0)
    monkeypatch.setattr(arrays_module, "_LARGEST_COPY", 0)
    monkeypatch.setattr(parallel_seeding_module, "_BLOCK_VALUES", 0)


def bytes_per_row(call, n):
    return peak_memory(call) / n


def assert_same_bits(X, on_disk, k, **options):
    model, local = (KMeans(k, random_state=0, **options).fit(rows) for rows in (on_disk, X))
    assert model.cluster_centers_.tobytes() == local.cluster_centers_.tobytes()
    assert (model.inertia_, model.n_iter_) == (local.inertia_, local.n_iter_)
    np.testing.assert_array_equal(model.labels_, local.labels_)
    np.testing.assert_array_equal(model.predict(on_disk), local.labels_)
    assert model.score(on_disk) == -local.inertia_


@pytest.mark.usefixtures("as_if_huge")
@pytest.mark.parametrize("dtype", [*"?bBhHiIqQefdg", ">f4", ">f8", ">i2"])
@pytest.mark.parametrize(("d", "k"), [(3, 9), (40, 300)])
def test_every_dtype_gives_the_same_bits(mapped, rng, dtype, d, k):
    X = np.clip(blobs(rng, 3000, d, 20) * 9, 0, 127).astype(dtype)
    assert_same_bits(X, mapped(X), min(k, len(np.unique(X.astype(float), axis=0))), max_iter=6)


@pytest.mark.usefixtures("as_if_huge")
@pytest.mark.parametrize("init", ["k-means++", "k-means||", "random"])
@pytest.mark.parametrize("metric", ["euclidean", "cosine", "manhattan"])
def test_layouts_give_the_same_bits(mapped, rng, init, metric):
    X = blobs(rng, 2000, 12, 20).astype(np.float32)
    for on_disk in mapped(np.asfortranarray(X)), mapped(X, offset=3), mapped(X[::-1].copy())[::-1]:
        assert_same_bits(X, on_disk, 20, init=init, n_init=2, metric=metric, max_iter=5)


def test_any_view_of_a_map_is_on_disk(mapped):
    X = mapped(np.ones((10, 4)))
    views = X, X[2:, ::2], np.frombuffer(X.base).reshape(10, 4)
    assert all(read_data(view, Options()).on_disk for view in views)
    assert not any(read_data(copy, Options()).on_disk for copy in (X.copy(), X + 1))


def _with_empty_clusters(X, k, random_state):
    return X[np.arange(k) % (k - 2) + 1]


@pytest.mark.usefixtures("as_if_huge")
@pytest.mark.filterwarnings("ignore:Number of distinct")
@pytest.mark.parametrize("init", ["k-means++", "k-means||", "random", _with_empty_clusters])
@pytest.mark.parametrize(
    ("d", "k", "dtype", "metric"),
    [
        (2, 12, "f4", "euclidean"),
        (3, 12, "f4", "cosine"),
        (4, 5, "f4", "manhattan"),
        (8, 260, "u1", "euclidean"),
        (14, 5, ">f4", "euclidean"),
    ],
)
def test_memory_by_row(mapped, rng, init, d, k, dtype, metric):
    n = 400_000
    X = rng.integers(256, size=(n, d), dtype=np.uint8).astype(dtype)
    X[0] = 0
    X, weights = mapped(X), rng.random(n, dtype=np.float32)
    model = KMeans(k, init=init, n_init=2, max_iter=1, metric=metric, n_threads=2, random_state=0)
    fixed = 2**20 / n  # centres, sums and the threads' scratch
    assert bytes_per_row(lambda: model.fit(X, sample_weight=weights), n) < 48 + fixed
    assert bytes_per_row(lambda: model.predict(X), n) < 48
    assert bytes_per_row(lambda: model.score(X, sample_weight=weights), n) < 48


def _resident_kib(path):
    with open("/proc/self/smaps") as file:
        entry = file.read().partition(str(path))[2]
    return int(entry.partition("Rss:")[2].split()[0])


@linux_only
@pytest.mark.usefixtures("as_if_huge")
def test_bounds_spare_the_pages(mapped, rng):
    X = blobs(rng, 20_000, 256, 4, spread=20).astype(np.float32)
    centers, X = kmeans(X, 4, random_state=0).centers, mapped(X)
    engine = LocalEngine(read_data(X, Options()), 4, Options())
    engine.assign(centers)
    engine.update(centers, True)
    assert _resident_kib(X.filename) >= X.nbytes / 1024
    X.base.madvise(mmap.MADV_DONTNEED)
    assert engine.assign(centers + 0.01) == 0
    engine.update(centers, False)
    assert _resident_kib(X.filename) == 0


CAPPED_FIT = """
import resource, sys
import numpy as np
from kmeans_core import KMeans

resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))
X = np.memmap(sys.argv[1], np.uint8, "r").reshape(-1, 1024)
model = KMeans(2, random_state=0, n_threads=2).fit(X)
print(X.size, np.flatnonzero(model.labels_ == model.labels_[-1]), model.inertia_)
"""


@linux_only
@pytest.mark.unsanitized
def test_more_than_2_to_the_31_values(tmp_path, monkeypatch):
    n, path = 2**21 + 1, tmp_path / "sparse.bin"
    with open(path, "wb") as file:  # a hole, and then one row
        file.seek((n - 1) * 1024)
        file.write(b"\x07" * 1024)
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")  # its buffers count against the cap
    try:
        command = [sys.executable, "-P", "-c", CAPPED_FIT, path]
        output = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    finally:
        path.unlink()
    assert output == f"{n * 1024} [{n - 1}] 0.0\n"
