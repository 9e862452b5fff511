"""Balanced fits beside plain ones, and beside k-means-constrained.

python -m bench.limits [--data FOLDER] [--rows letter ...] [--peer SEED ...]
"""

import argparse
from collections.abc import Callable
from functools import partial
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np

import kmeans_core
from bench.data import Array, Row, blobs, dense_sift, noise, patches, stored
from bench.timing import DATA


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


def timed(call: Callable[[], Any], budget: float = 0.3) -> tuple[float, Any]:
    """The best of the runs that fill the budget, and the result."""
    times: list[float] = []
    while not times or sum(times) < budget:
        start = perf_counter()
        result = call()
        times.append(perf_counter() - start)
    return min(times), result


def against_plain(row: Row, X: Array) -> str:
    fit = partial(kmeans_core.kmeans, X, row.k, random_state=0)
    (plain, _), (loose, _), (balanced, result) = (
        timed(partial(fit, **limits)) for limits in ({}, {"size_min": 1}, {"balanced": True})
    )
    shape = f"{row.name} | {len(X):,} x {X.shape[1]} | {row.k:,}"
    return f"| {shape} | {plain:.3f} s | {loose:.3f} s | {balanced:.3f} s | {result.n_iter} |"


def against_peer(row: Row, X: Array, seed: int) -> str:
    """Both inertias are taken about the means of the clusters."""
    from k_means_constrained import KMeansConstrained

    least, most = len(X) // row.k, -(-len(X) // row.k)
    options = {"size_min": least, "size_max": most, "n_init": 1, "random_state": seed}
    cells = []
    for model in kmeans_core.KMeans(row.k, **options), KMeansConstrained(row.k, **options):
        seconds, labels = timed(partial(model.fit_predict, X))
        inertia = sum(X[labels == j].var(axis=0).sum() * np.sum(labels == j) for j in range(row.k))
        cells.append(f"{seconds:.3f} s | {inertia:,.0f}")
    return f"| {row.name} | {seed} | {' | '.join(cells)} |"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=DATA)
    parser.add_argument("--rows", nargs="*", default=[row.name for row in ROWS])
    parser.add_argument("--peer", nargs="*", type=int, default=[], metavar="SEED")
    arguments = parser.parse_args()
    if arguments.peer:
        print("| data | seed | ours | inertia | k-means-constrained | inertia |")
    else:
        print("| data | rows x columns | k | plain | `size_min=1` | `balanced` | its iterations |")
    print("| --- " * (6 if arguments.peer else 7) + "|")
    for row in (row for row in ROWS if row.name in arguments.rows):
        X = row.load(arguments.data)
        lines = [against_peer(row, X, seed) for seed in arguments.peer]
        print("\n".join(lines) or against_plain(row, X), flush=True)
