"""What frames, narrow floats, cosine and weights cost, and inputs that are hard for a screen.

Run `python -m bench.variants`; it prints Markdown tables. `--tables` runs a part of it.
"""

import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import numpy as np

from bench import reference
from bench.data import Array, Row, blobs, generated, patches
from bench.tables import Lines, print_tables
from bench.timing import in_turns

ROWS = [
    Row("blobs 20,000 x 16", blobs(20_000, 16, 26, spread=1), "float64", 26),
    Row("blobs 1,000,000 x 10", blobs(1_000_000, 10, 8, spread=1), "float64", 8),
    Row("noise 100,000 x 32", generated(lambda r: r.normal(size=(100_000, 32))), "float32", 256),
    Row("patches 200,000 x 48", patches(200_000, 4), "float32", 20),
    Row("patches 50,000 x 192", patches(50_000, 8), "float32", 400),
    Row("patches 40,000 x 768", patches(40_000, 16), "float32", 16),
]
TASKS = "lloyd", "seed", "fit", "predict"
Call = Callable[[], Any]


def tasks_of(X: Any, start: Array, weights: Array | None = None, **metric: Any) -> dict[str, Call]:
    from kmeans_core import KMeans, kmeans_plusplus

    k = len(start)
    models = {
        "lloyd": KMeans(k, init=start, max_iter=20, tol=0, **metric),
        "fit": KMeans(k, random_state=0, max_iter=20, **metric),
    }
    tasks: dict[str, Call] = {
        task: partial(model.fit, X, sample_weight=weights) for task, model in models.items()
    }
    if not metric:
        tasks["seed"] = partial(kmeans_plusplus, X, k, sample_weight=weights, random_state=0)
    if weights is None:
        tasks["predict"] = partial(KMeans(k, init=start, max_iter=1, **metric).fit(X).predict, X)
    return tasks


def pairs_of(X: Array, k: int) -> dict[str, tuple[dict[str, Call], dict[str, Call]]]:
    """Each variant's tasks, and the same tasks on a C-ordered array of the same values."""
    import ml_dtypes
    import pandas as pd
    import polars as pl

    start = reference.random_rows(X, k)
    plain, by_column = tasks_of(X, start), np.asfortranarray(X)
    columns = {str(j): column.copy() for j, column in enumerate(X.T)}
    pairs = {
        "column-major array": (tasks_of(by_column, start), plain),
        "pandas, one block": (tasks_of(pd.DataFrame(by_column, copy=False), start), plain),
        "pandas, separate columns": (tasks_of(pd.DataFrame(columns, copy=False), start), plain),
        "polars, separate columns": (tasks_of(pl.DataFrame(columns), start), plain),
    }
    for name, dtype in ("float16", np.float16), ("bfloat16", ml_dtypes.bfloat16):
        narrow = X.astype(dtype)
        pairs[name] = tasks_of(narrow, start), tasks_of(narrow.astype(np.float32), start)
    # Cosine is set against the same problem: Euclidean distance on rows of length 1.
    directed = X + ~X.any(axis=1, keepdims=True)
    unit = directed / np.linalg.norm(directed, axis=1, keepdims=True)
    on_sphere = reference.random_rows(unit, k)
    pairs["cosine"] = tasks_of(directed, on_sphere, metric="cosine"), tasks_of(unit, on_sphere)
    pairs["weights"] = tasks_of(X, start, np.random.default_rng(0).random(len(X)) + 0.5), plain
    return pairs


def variants(folder: Path) -> Lines:
    import pandas as pd
    from sklearn.cluster import KMeans

    ratios: dict[str, dict[str, list[float]]] = {}
    leads = []
    for row in ROWS:
        X = row.load(folder)
        pairs = pairs_of(X, row.k)
        for name, (tasks, plain) in pairs.items():
            for task, call in tasks.items():
                own, base = in_turns(call, plain[task])
                ratios.setdefault(name, {}).setdefault(task, []).append(own / base)
        peer = KMeans(row.k, init=reference.random_rows(X, row.k), max_iter=20, tol=0)
        frame = pd.DataFrame(np.asfortranarray(X), copy=False)
        own, theirs = in_turns(pairs["pandas, one block"][0]["lloyd"], partial(peer.fit, frame))
        leads.append(theirs / own)
    yield ["time over the plain case: mean / worst", *TASKS]
    for name, by_task in ratios.items():
        cells = {t: f"{geometric_mean(r):.2f} / {max(r):.2f}" for t, r in by_task.items()}
        yield [name, *(cells.get(task, "") for task in TASKS)]
    lead = f"{geometric_mean(leads):.1f} / {min(leads):.1f}"
    yield ["scikit-learn's time over ours, on pandas in one block", lead, "", "", ""]


def hard_inputs() -> dict[str, tuple[Any, int]]:
    from scipy import sparse

    rng = np.random.default_rng(0)

    def three_ones(n: int, d: int) -> Any:
        places = np.repeat(np.arange(n), 3), rng.integers(d, size=3 * n)
        return sparse.csr_matrix((np.ones(3 * n), places), shape=(n, d))

    def two_groups(n: int, d: int) -> Array:
        return np.asarray(rng.normal(size=(n, d)) + 1.7e9 * (np.arange(n) % 2)[:, None])

    def normal(n: int, d: int) -> Array:
        return rng.standard_normal((n, d), np.float32)

    def filled(n: int, d: int) -> Array:
        return np.where(rng.random((n, d)) < 0.01, np.float32(9.96921e36), normal(n, d))

    years = sparse.csr_matrix(rng.integers(1990, 2025, (20_000, 1)))
    return {
        "sparse ones beside years": (sparse.hstack([three_ones(20_000, 300), years], "csr"), 200),
        "sparse ones that tie": (three_ones(20_000, 6000), 200),
        "two far groups": (two_groups(20_000, 24), 256),
        "two far groups, wider": (two_groups(20_000, 100), 256),
        "two far groups, few clusters": (two_groups(100_000, 50), 16),
        "fill value in 1% of cells": (filled(20_000, 24), 256),
        "fill value, wider": (filled(20_000, 100), 256),
        "fill value, few clusters": (filled(100_000, 10), 32),
        "zeros and ones": (rng.integers(2, size=(30_000, 10)).astype(float), 256),
        "few wide rows": (normal(600, 20_000), 200),
        "few wide rows, narrower": (normal(2000, 5000), 200),
    }


def cliffs(_: Path) -> Lines:
    """On one thread. A fit has up to five iterations, and its time is divided by its passes."""
    from sklearn.cluster import KMeans as Peer
    from threadpoolctl import threadpool_limits

    from kmeans_core import KMeans

    yield ["scikit-learn's time over ours", "shape", "k", "a pass of a fit", "predict"]
    with threadpool_limits(1), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for name, (X, k) in hard_inputs().items():
            start = X[np.random.default_rng(0).choice(X.shape[0], k, replace=False)]
            start = start if isinstance(start, np.ndarray) else start.toarray()
            ours = KMeans(k, init=start, max_iter=5, tol=0, n_threads=1)
            peer = Peer(k, init=start, max_iter=5, tol=0)
            own, theirs = in_turns(partial(ours.fit, X), partial(peer.fit, X))
            fit = theirs / (peer.n_iter_ + 1) / (own / (ours.n_iter_ + 1))
            peer.cluster_centers_ = ours.cluster_centers_
            own, theirs = in_turns(partial(ours.predict, X), partial(peer.predict, X))
            shape = "{:,} x {:,}".format(*X.shape)
            yield [name, shape, str(k), f"{fit:.1f}", f"{theirs / own:.1f}"]


if __name__ == "__main__":
    print_tables(__doc__, variants, cliffs)
