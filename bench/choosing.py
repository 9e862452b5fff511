"""choose_k against a scikit-learn loop, and other distances against SciPy.

python -m bench.choosing [--data FOLDER] [--sets s1 a3 ...]
"""

import argparse
from collections.abc import Callable
from functools import partial
from pathlib import Path
from timeit import repeat

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans

import kmeans_core
from bench.data import Array, blobs

LABELLED = [
    "s1",
    "s2",
    "s3",
    "s4",
    "a1",
    "a2",
    "a3",
    "unbalance",
    "birch1",
    "birch2",
    "d31",
    "r15",
    "dim032",
    "dim128",
]
SHAPES = [(200_000, 3, 8), (50_000, 16, 32), (10_000, 128, 16)]


def seconds(call: Callable[[], object], runs: int) -> float:
    return min(repeat(call, number=1, repeat=runs))


def scikit_learn_loop(X: Array, ks: list[int]) -> list[float]:
    return [KMeans(k, random_state=0).fit(X).inertia_ for k in ks]


def scipy_iteration(X: Array, centers: Array, p: int) -> list[Array]:
    """For p = 3 the mean stands in for the true centre, which only favours SciPy."""
    distances = cdist(X, centers, "cityblock") if p == 1 else cdist(X, centers, "minkowski", p=p)
    labels, middle = distances.argmin(axis=1), np.median if p == 1 else np.mean
    return [middle(X[labels == j], axis=0) for j in range(len(centers))]


def time_choosing(folder: Path, names: list[str]) -> None:
    print("| set | true k | found | choose_k | scikit-learn loop | ratio |\n" + "| --- " * 6 + "|")
    for name in names:
        if (path := folder / f"{name}.npz").exists():
            X, true_k = np.load(path)["X"].astype(np.float64), len(set(np.load(path)["labels"]))
            choice = kmeans_core.choose_k(X)
            ours = seconds(partial(kmeans_core.choose_k, X), 3)
            peer = seconds(partial(scikit_learn_loop, X, list(choice.scores)), 1)
            times = f"{ours:.3f} s | {peer:.2f} s | {peer / ours:.0f}x"
            print(f"| {name} | {true_k} | {choice.k} | {times} |")


def time_metrics() -> None:
    print("| rows x columns | k | p | an iteration | SciPy | ratio |\n" + "| --- " * 6 + "|")
    for n, d, k in SHAPES:
        X = blobs(n, d, k)(Path())
        for p in (1, 3):
            fit = partial(
                kmeans_core.kmeans, X, k, init=X[:k], max_iter=10, tol=0, metric="minkowski", p=p
            )
            ours = seconds(fit, 3) / fit().n_iter
            peer = seconds(partial(scipy_iteration, X, X[:k], p), 2)
            times = f"{ours * 1e3:.1f} ms | {peer * 1e3:.0f} ms | {peer / ours:.0f}x"
            print(f"| {n:,} x {d} | {k} | {p} | {times} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    parser.add_argument("--sets", nargs="*", default=LABELLED)
    arguments = parser.parse_args()
    time_metrics()
    print()
    time_choosing(arguments.data, arguments.sets)
