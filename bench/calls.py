"""Calls where time matters: Codebook and kmeans_many, beside faiss, ckmeans and a loop.

Run `python -m bench.calls`; it prints Markdown tables. `--tables` runs a part of it.
"""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from time import sleep
from typing import Any

import numpy as np

from bench import data, reference
from bench.data import Array, Row
from bench.tables import Lines, print_tables, tell_faiss_the_cpu
from bench.timing import seconds

CODEBOOKS = [(2, 16), (4, 8), (4, 768), (16, 8), (16, 768), (256, 8), (256, 128), (1024, 256)]
CODEBOOKS += [(16_384, 128), (65_536, 768)]
BATCHES = [1, 10, 100, 1000, 10_000]
QUANTIZED = [
    Row("SIFT", data.dense_sift(66_000), "float32", 256),
    Row("MiniLM tokens", data.MINILM, "float32", 256),
]
FAISS_SETTINGS: dict[str, Any] = {"init": "random", "n_init": 1, "max_iter": 25, "tol": 0}


def per_call(call: Callable[[], Any]) -> float:
    """The best mean over runs of a millisecond."""
    once = seconds(call, 0.02)
    repeats = int(1e-3 / once)
    if repeats < 2:
        return once

    def run() -> None:
        for _ in range(repeats):
            call()

    return seconds(run, 0.05) / repeats


def loop(fit: Callable[[Array], Any], problems: Array) -> list[Any]:
    return [fit(problem) for problem in problems]


def codebook(_: Path) -> Lines:
    tell_faiss_the_cpu()
    import faiss

    from kmeans_core import Codebook

    yield ["centres", "one row", *(f"batch of {n:,}" for n in BATCHES)]
    rng = np.random.default_rng(0)
    for k, d in CODEBOOKS:
        centers = rng.standard_normal((k, d), np.float32)
        ours, theirs = Codebook(centers), faiss.IndexFlatL2(d)
        theirs.add(centers)
        batches = [rng.standard_normal((n, d), np.float32) for n in BATCHES]
        sleep(0.2)  # until the other library's threads have stopped spinning
        times = [per_call(partial(ours.assign, X, return_distances=True)) for X in batches]
        sleep(0.2)
        others = [per_call(partial(theirs.search, X, 1)) for X in batches]
        ratios = (f"{other / time:.1f}x" for other, time in zip(others, times, strict=True))
        yield [f"{k:,} x {d}", f"{times[0] * 1e6:,.1f} µs", *ratios]


def quantizer(folder: Path) -> Lines:
    tell_faiss_the_cpu()
    import faiss

    from kmeans_core import assign, kmeans, kmeans_many

    yield ["rows", "faiss", "a loop", "`kmeans_many`", "faiss over ours", "inertia over faiss's"]
    for row, values in data.present(QUANTIZED, folder):
        X = values[:65_536]
        slices = X.reshape(len(X), -1, 8).transpose(1, 0, 2)
        train = partial(kmeans_many, slices, 256, random_state=0, **FAISS_SETTINGS)
        fit = partial(kmeans, n_clusters=256, random_state=0, **FAISS_SETTINGS)
        theirs = faiss.ProductQuantizer(X.shape[1], len(slices), 8)
        ours, looped = seconds(train, 1), seconds(partial(loop, fit, slices), 1)
        times = seconds(partial(theirs.train, X), 1), looped, ours
        centers = faiss.vector_to_array(theirs.centroids).reshape(len(slices), 256, 8)
        cost = sum(
            reference.inertia(part, own, assign(part, own))
            for part, own in zip(slices, centers, strict=True)
        )
        yield [
            f"{row.name}, {len(X):,} x {X.shape[1]}",
            *(f"{time:.2f} s" for time in times),
            f"{times[0] / ours:.1f}x",
            f"{train().inertia.sum() / cost:.3f}",
        ]


def levels(_: Path) -> Lines:
    from ckmeans import ckmeans

    from kmeans_core import kmeans, kmeans_many

    yield ["values in a row", "ckmeans", "a loop", "`kmeans_many`", "ckmeans over ours"]
    for n in 32, 128, 2048:
        matrix = np.random.default_rng(0).standard_t(5, (2**20 // n, n)).astype(np.float32)
        calls = (
            partial(loop, lambda row: ckmeans(row, 16), matrix.astype(np.float64)),
            partial(loop, partial(kmeans, n_clusters=16, refine=True), matrix[:, :, None]),
            partial(kmeans_many, matrix[:, :, None], 16, refine=True),
        )
        times = [seconds(call) / len(matrix) for call in calls]
        yield [f"{n:,}", *(f"{time * 1e6:.1f} µs" for time in times), f"{times[0] / times[2]:.1f}x"]


def small(_: Path) -> Lines:
    from kmeans_core import kmeans, kmeans_many

    yield ["each problem", "a loop", "the loop over `kmeans_many`"]
    for n, d, k in (150, 4, 3), (1000, 8, 16), (3000, 8, 16), (10_000, 3, 8), (30_000, 16, 32):
        problems = np.random.default_rng(0).standard_normal((300_000 // n, n, d), np.float32)
        looped = seconds(partial(loop, partial(kmeans, n_clusters=k, random_state=0), problems))
        ratio = looped / seconds(partial(kmeans_many, problems, k, random_state=0))
        yield [f"{n:,} x {d}, k={k}", f"{looped / len(problems) * 1e3:.2f} ms", f"{ratio:.1f}x"]


if __name__ == "__main__":
    print_tables(__doc__, codebook, quantizer, levels, small)
