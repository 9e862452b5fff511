"""Balanced fits beside plain ones, and beside k-means-constrained.

Run `python -m bench.limits`; it prints Markdown tables. `--tables` runs a part of it.
"""

import tracemalloc
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from bench.data import Array, Row, blobs, dense_sift, noise, patches, present, stored
from bench.tables import Lines, print_tables
from bench.timing import timed


def green_patches(folder: Path) -> Array:
    return patches(1_000_000, 4)(folder)[:, 1::3]


ROWS = [
    Row("letter", stored("letter"), "float64", 26),
    Row("birch1", stored("birch1"), "float64", 100),
    Row("cities500", stored("cities500"), "float64", 100),
    Row("sift", stored("sift"), "float32", 300),
    Row("kdd99", stored("kdd99"), "float64", 50),
    Row("patches", green_patches, "float32", 100),
    Row("dense-sift", dense_sift(100_000), "float32", 1024),
    Row("million", blobs(1_000_000, 16, 100), "float32", 100),
    Row("wide", blobs(100_000, 128, 200, spread=0.5), "float32", 1024),
    Row("pairs", noise(6000, 2), "float64", 3000),
]


def speed(folder: Path) -> Lines:
    from kmeans_core import kmeans

    yield ["data", "rows x columns", "k", "plain", "`size_min=1`", "`balanced`", "its iterations"]
    for row, X in present(ROWS, folder):
        runs = [
            timed(partial(kmeans, X, row.k, random_state=0, **limits), 0.3, 1)
            for limits in ({}, {"size_min": 1}, {"balanced": True})
        ]
        times, n_iter = (f"{time:.3f} s" for time, _ in runs), runs[-1][1].n_iter
        yield [row.name, f"{len(X):,} x {X.shape[1]}", f"{row.k:,}", *times, str(n_iter)]


def memory(folder: Path) -> Lines:
    from kmeans_core import kmeans

    def bytes_per_row(X: Array, k: int, balanced: bool) -> str:
        tracemalloc.start()
        kmeans(X, k, balanced=balanced, random_state=0)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return f"{peak / len(X):,.0f}"

    names = "birch1", "cities500", "million", "wide", "pairs"
    sets = list(present([row for row in ROWS if row.name in names], folder))
    yield ["bytes a row, by `tracemalloc`", *(row.name for row, _ in sets)]
    for name, balanced in ("plain", False), ("`balanced`", True):
        yield [name, *(bytes_per_row(X, row.k, balanced) for row, X in sets)]


def peer(folder: Path) -> Lines:
    """Equal sizes on letter. Every inertia is taken about the means of the clusters."""
    from k_means_constrained import KMeansConstrained

    from kmeans_core import KMeans

    X, k = ROWS[0].load(folder), ROWS[0].k
    sizes = {"size_min": len(X) // k, "size_max": -(-len(X) // k)}

    def line(name: str, kind: Any, n_init: int, seeds: int) -> list[str]:
        times, inertias = [], []
        for seed in range(seeds):
            model = kind(k, n_init=n_init, random_state=seed, **sizes)
            time, labels = timed(partial(model.fit_predict, X), 0, 1)
            times.append(time)
            inertias.append(
                sum(X[labels == j].var(0).sum() * (labels == j).sum() for j in range(k))
            )
        cells = f"{fmean(times):.2f} s", f"{fmean(inertias):,.0f}", f"{np.std(inertias):,.0f}"
        return [name, str(seeds), *cells]

    yield ["fit", "seeds", "mean time", "mean inertia", "its deviation"]
    yield line("k-means-constrained, one start", KMeansConstrained, 1, 5)
    yield line("kmeans-core, one start", KMeans, 1, 60)
    yield line("with `n_init=3`", KMeans, 3, 60)


if __name__ == "__main__":
    print_tables(__doc__, speed, memory, peer)
