"""The engine against the machine's limits, across threads and shapes, and in its smaller calls.

Run `python -m bench.engine`; it prints Markdown tables. `--tables` runs a part of it.
"""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from bench import reference
from bench.data import GRIDS, Array, Row, blobs, present
from bench.tables import Lines, print_tables, tell_faiss_the_cpu
from bench.timing import seconds

MAIN = {row.name: row for row in GRIDS["main"]}
LARGE = [name for name in MAIN if name not in ("iris", "digits")]


def main_rows(names: list[str], folder: Path) -> Iterator[tuple[Row, Array]]:
    return present([MAIN[name] for name in names], folder)


def lloyd(X: Array, k: int, **options: Any) -> Callable[[], Any]:
    from kmeans_core import kmeans

    start = reference.random_rows(X, k)
    return partial(kmeans, X, k, init=start, max_iter=20, tol=0, **options)


def peak_flops() -> float:
    """Of one core, in float32."""
    from kmeans_core._core.backend import kernels

    return kernels.multiply_adds(10**6)[0] / seconds(partial(kernels.multiply_adds, 10**6))


def kernel(_: Path) -> Lines:
    from kmeans_core._core.backend import kernels

    n, d, k = 4096, 512, 1024
    X = blobs(n, d, k, spread=3)(Path()).astype(np.float32)
    centers = lloyd(X, k)().centers
    rows, team, peak = kernels.Rows(X), kernels.Team(1), peak_flops()
    yield ["screen, one core", "GFLOP/s, at 2 per pair and column", "share of the float32 peak"]
    yield ["the float32 peak", f"{peak / 1e9:.0f}", ""]
    for precision in kernels.usable_precisions(d, 2):
        screen = kernels.DenseScreen(rows, 2, team, precision, 2**40, False)
        search = kernels.Search(screen, kernels.ExactCosts(rows, 2, team), np.empty(n, np.int32))
        rate = 2 * n * d * k / seconds(partial(search.label, centers))
        yield [
            precision.name.lower().removesuffix("_codes"),
            f"{rate / 1e9:.0f}",
            f"{rate / peak:.0%}",
        ]


def limits(folder: Path) -> Lines:
    from kmeans_core import assign, info

    threads = info()["threads"]
    flops, memory = threads * peak_flops(), np.ones((threads, 2**25))
    with ThreadPoolExecutor(threads) as pool:
        bandwidth = memory.nbytes / seconds(lambda: list(pool.map(np.max, memory)))
    print(f"{threads} threads: {flops / 1e9:.0f} GFLOP/s, {bandwidth / 1e9:.0f} GB/s.\n")
    yield ["row", "limit of a plain pass", "predict over that", "a Lloyd iteration over that"]
    for row, X in main_rows(LARGE, folder):
        plain = max((2 * X.size * row.k / flops, "arithmetic"), (X.nbytes / bandwidth, "memory"))
        result = lloyd(X, row.k)()
        predict = seconds(partial(assign, X, result.centers))
        iteration = seconds(lloyd(X, row.k)) / result.n_iter
        shares = [f"{time / plain[0]:.2f}" for time in (predict, iteration)]
        yield [row.name, f"{plain[0] * 1e3:.2f} ms, {plain[1]}", *shares]


def sweep(_: Path) -> Lines:
    from sklearn.cluster import KMeans

    def gain(n: int, d: int, k: int) -> str:
        X = blobs(n, d, 20)(Path()).astype(np.float32)
        theirs = KMeans(k, init=reference.random_rows(X, k), max_iter=20, tol=0)
        return f"{seconds(partial(theirs.fit, X), 0) / seconds(lloyd(X, k), 0.03):.1f}"

    clusters = [2, 5, 6, 47, 64, 255, 256]
    yield ["rows x columns", *(f"k={k}" for k in clusters)]
    shapes = [(20_000, d) for d in (1, 3, 4, 5, 23, 24, 96)] + [(5000, 512)]
    for n, d in [*shapes, (999, 2), (1000, 2), (999, 64), (2047, 64), (2048, 64)]:
        yield [f"{n} x {d}", *(gain(n, d, k) for k in clusters)]


def sampled(folder: Path) -> Lines:
    tell_faiss_the_cpu()
    import faiss

    from kmeans_core import kmeans

    def by_faiss(X: Array, k: int) -> Array:
        model = faiss.Kmeans(X.shape[1], k)
        model.train(X)
        model.index.search(X, 1)
        return np.asarray(model.centroids)

    yield ["row", "faiss's defaults over ours", "our inertia over faiss's", "with init=random"]
    for row, values in main_rows(["pixels", "blobs", "noise", "sift", "fashion-10"], folder):
        X, k = values.astype(np.float32), row.k
        ours = partial(kmeans, X, k, max_samples=256 * k, max_iter=25, random_state=0)
        randomly = partial(ours, init="random", n_init=1)
        time, inertia = seconds(partial(by_faiss, X, k)), reference.inertia(X, by_faiss(X, k))
        yield [
            row.name,
            f"{time / seconds(ours):.1f}x",
            f"{ours().inertia / inertia:.3f}",
            f"{time / seconds(randomly):.1f}x, {randomly().inertia / inertia:.3f}",
        ]


def methods(folder: Path) -> Lines:
    import sklearn.cluster

    import kmeans_core

    yield ["row", "transform: scikit-learn over ours", "score"]
    for row, X in main_rows(["iris", "pixels", "blobs", "letter", "sift", "fashion-10"], folder):
        start = reference.trained_centers(X, row.k)
        ours, theirs = (
            library.KMeans(row.k, init=start, max_iter=1).fit(X)
            for library in (kmeans_core, sklearn.cluster)
        )
        gains = [
            seconds(partial(getattr(theirs, name), X)) / seconds(partial(getattr(ours, name), X))
            for name in ("transform", "score")
        ]
        yield [row.name, *(f"{gain:.1f}x" for gain in gains)]


def dtypes(folder: Path) -> Lines:
    from kmeans_core import kmeans

    yield ["fit time over float32's", "uint8", "int8", "float16"]
    for row, X in main_rows(["sift", "fashion-10"], folder):
        forms = X, X.astype(np.uint8), (X - 128).astype(np.int8), X.astype(np.float16)
        times = [seconds(partial(kmeans, A, row.k, random_state=0, max_iter=20)) for A in forms]
        yield [row.name, *(f"{time / times[0]:.2f}" for time in times[1:])]


if __name__ == "__main__":
    print_tables(__doc__, kernel, limits, sweep, sampled, methods, dtypes)
