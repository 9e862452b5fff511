"""How the large rows gain from more threads. Run `python -m bench.scaling`; it prints a table."""

import argparse
import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from bench import data, reference
from bench.data import Row
from bench.engine import lloyd, seconds
from bench.report import table
from bench.timing import prepare_environment

ROWS = [
    Row("pixels", data.patches(4_000_000, 1), "float32", 64),
    Row("2 columns", data.blobs(2_000_000, 2, 300, spread=20), "float64", 1000),
    Row("blobs", data.blobs(4_000_000, 10, 8), "float64", 8),
    Row("noise", data.noise(400_000, 32), "float32", 256),
    Row("patches", data.patches(200_000, 8), "float32", 1024),
    Row("large patches", data.patches(100_000, 16), "float32", 16),
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, nargs="+", default=[os.cpu_count()])
    teams = parser.parse_args().threads
    prepare_environment(max(teams))
    from kmeans_core import assign, kmeans_plusplus

    lines = []
    for row in ROWS:
        X = row.load(Path())
        calls: dict[str, Callable[..., Any]] = {
            "lloyd": lloyd(X, row.k),
            "seed": partial(kmeans_plusplus, X, row.k, random_state=0),
            "predict": partial(assign, X, reference.trained_centers(X, row.k)),
        }
        for task, call in calls.items():
            alone, *others = (timed(call, threads) for threads in [1, *teams])
            name = f"{row.name}, {len(X):,} x {X.shape[1]}, k={row.k:,}"
            lines.append(
                [name, task, f"{alone * 1e3:.0f} ms", *(f"{alone / t:.1f}x" for t in others)]
            )
    print(table(["data", "task", "one thread", *(f"on {count}" for count in teams)], lines))


def timed(call: Callable[..., Any], threads: int) -> float:
    from threadpoolctl import threadpool_limits

    with threadpool_limits(threads):
        return seconds(call)


if __name__ == "__main__":
    main()
