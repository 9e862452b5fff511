"""Thousands of centres: algorithm="hierarchical" and its relatives, beside the peers.

Run `python -m bench.many`; it prints Markdown tables, and draws docs/many-centres.png.
"""

import tracemalloc
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from statistics import geometric_mean
from typing import Any, NamedTuple

import numpy as np

from bench import CHECKOUT, data, reference
from bench.data import Array, Row
from bench.tables import Lines, print_tables, tell_faiss_the_cpu
from bench.timing import seconds, timed

UNSEEN = 0.06  # the share of each set that no contestant trains on
ROWS = [
    Row("SIFT", data.dense_sift(270_000), "float32", 1024),
    Row("SIFT", data.dense_sift(270_000), "float32", 16_384),
    Row("patches", data.patches(130_000, 6), "float32", 1024),
    Row("patches", data.patches(130_000, 6), "float32", 4096),
    Row("Fashion-MNIST", data.fashion_mnist, "float32", 2048),
    Row("MiniLM tokens", data.MINILM, "float32", 1024),
    Row("GPT-2 tokens", data.GPT2, "float32", 2048),
]


class Outcome(NamedTuple):
    seconds: float
    inertia: float
    unseen: float


def split(rows: list[Row], folder: Path) -> Iterator[tuple[str, Array, Array, int]]:
    """A name, the training rows, the unseen ones, and k."""
    for row, values in data.present(rows, folder):
        X = np.random.default_rng(0).permutation(values)
        X, unseen = X[int(UNSEEN * len(X)) :], X[: int(UNSEEN * len(X))]
        yield f"{row.name}, {len(X):,} x {X.shape[1]}, k={row.k:,}", X, unseen, row.k


def cost(X: Array, centers: Array) -> float:
    from kmeans_core import assign

    return reference.inertia(X, centers, assign(X, centers))


def trainers(X: Array, k: int) -> dict[str, Callable[[], Array]]:
    """Each returns its centres, and labels all the rows by its own exact search on the way."""
    tell_faiss_the_cpu()
    import faiss
    from faiss.contrib.e_means import NumpyEmeans
    from superkmeans import SuperKMeans

    from kmeans_core import kmeans

    def e_means() -> Array:
        centers = NumpyEmeans(X.shape[1], k).train(X)[0]
        faiss.knn(X, centers, 1)
        return np.asarray(centers)

    def hierarchy() -> Array:
        model = SuperKMeans(k, X.shape[1], hierarchical=True, quantizer="sq8")
        model.assign(X, centers := model.train(X))
        return np.asarray(centers)

    def ours(**options: Any) -> Callable[[], Array]:
        return lambda: kmeans(X, k, random_state=0, **options).centers

    return {
        "hierarchical": ours(algorithm="hierarchical"),
        "max_iter=1": ours(algorithm="hierarchical", max_iter=1),
        "hierarchical, refined": ours(algorithm="hierarchical", refine=True),
        "flat default": ours(),
        "e-means": e_means,
        "superkmeans": hierarchy,
    }


def outcome(train: Callable[[], Array], X: Array, unseen: Array) -> Outcome:
    time, centers = timed(train, 1, 1)
    return Outcome(time, cost(X, centers), cost(unseen, centers))


def hierarchical(folder: Path) -> Lines:
    def over(ours: float, *others: float) -> str:
        return f"{ours / min(others) - 1:+.1%}"

    yield [
        "data",
        "time",
        "e-means over that",
        "inertia against the better of e-means and flat",
        "on unseen rows",
        "superkmeans over max_iter=1",
        "inertia against superkmeans",
    ]
    found, leads = {}, []
    for name, X, unseen, k in split(ROWS, folder):
        found[name] = {who: outcome(train, X, unseen) for who, train in trainers(X, k).items()}
        ours, quick, _, flat, e_means, hierarchy = found[name].values()
        leads.append(e_means.seconds / ours.seconds)
        yield [
            name,
            f"{ours.seconds:.2f} s",
            f"{leads[-1]:.1f}x",
            over(ours.inertia, flat.inertia, e_means.inertia),
            over(ours.unseen, flat.unseen, e_means.unseen),
            f"{hierarchy.seconds / quick.seconds:.1f}x",
            over(quick.inertia, hierarchy.inertia),
        ]
    yield ["geometric mean", "", f"{geometric_mean(leads):.1f}x", "", "", "", ""]
    chart(found, CHECKOUT / "docs/many-centres.png")


def chart(found: dict[str, dict[str, Outcome]], path: Path) -> None:
    from matplotlib.figure import Figure
    from matplotlib.ticker import LogLocator

    figure = Figure((13, 3 * (len(found) // 4 + 1)), layout="constrained")
    for place, (name, outcomes) in enumerate(found.items(), 1):
        panel = figure.add_subplot(len(found) // 4 + 1, 4, place)
        flat = outcomes["flat default"].inertia
        for (who, each), marker in zip(outcomes.items(), "ooos^v", strict=True):
            panel.plot(each.seconds, 100 * (each.inertia / flat - 1), marker, label=who, ms=8)
        panel.set(xscale="log", xlabel="seconds", ylabel="inertia over the flat default, %")
        panel.set_title(name, fontsize=9)
        panel.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        panel.xaxis.set_major_formatter("{x:g}")
        panel.tick_params(which="minor", labelbottom=False)
    figure.legend(*panel.get_legend_handles_labels(), loc="lower right", borderaxespad=5)
    figure.suptitle("Lower and further left is better. Circles and the square are kmeans-core.")
    figure.savefig(path, dpi=100)


def relatives(folder: Path) -> Lines:
    tell_faiss_the_cpu()
    import faiss
    import sklearn.cluster
    from faiss.contrib.e_means import NumpyEmeans

    import kmeans_core

    def fitted(kind: Any, X: Array, k: int) -> tuple[float, float]:
        time, model = timed(partial(kind(k, random_state=0).fit, X), 1, 1)
        return time, model.inertia_

    yield ["call", "data", "the peer's time over ours", "inertia"]
    for name, X, _, k in split([ROWS[0], ROWS[3], ROWS[5]], folder):
        centers = reference.trained_centers(X, k)
        ours = seconds(partial(kmeans_core.assign, X, centers, n_nearest=8))
        lead = seconds(partial(faiss.knn, X, centers, 8), 0) / ours
        yield ["n_nearest=8, against faiss.knn", name, f"{lead:.1f}x", ""]
    blobs = Row("blobs", data.blobs(2_130_000, 12, 6, spread=3), "float64", 6)
    for name, X, _, k in split([ROWS[2], ROWS[3], blobs], folder):
        (time, inertia), (theirs, _) = (
            fitted(library.MiniBatchKMeans, X, k) for library in (kmeans_core, sklearn.cluster)
        )
        above = inertia / kmeans_core.kmeans(X, k, random_state=0).inertia - 1
        yield ["MiniBatchKMeans", name, f"{theirs / time:.1f}x", f"{above:+.1%} on a full fit"]
    few = Row("Fashion-MNIST", data.fashion_mnist, "float32", 10)
    for name, X, _, k in split([ROWS[0], ROWS[2], ROWS[5], few, blobs], folder):
        (time, inertia), (theirs, their_inertia) = (
            fitted(library.BisectingKMeans, X, k) for library in (kmeans_core, sklearn.cluster)
        )
        above = inertia / their_inertia - 1
        yield ["BisectingKMeans", name, f"{theirs / time:.1f}x", f"{above:+.1%} on scikit-learn"]
    for name, X, _, k in split([ROWS[2], ROWS[5]], folder):
        theirs = cost(X, NumpyEmeans(X.shape[1], k).train(X)[0])
        above = kmeans_core.kmeans(X, k, random_state=0, refine=True).inertia / theirs - 1
        yield ["refine=True", name, "", f"{above:+.1%} on e-means"]


def huge(folder: Path) -> Lines:
    from kmeans_core import assign, info, kmeans

    X, k = data.dense_sift(2_000_000)(folder), 131_072
    tracemalloc.start()
    fit, result = timed(partial(kmeans, X, k, algorithm="hierarchical", random_state=0), 0, 1)
    peak = tracemalloc.get_traced_memory()[1]
    labelling = seconds(partial(assign, X, result.centers), 0, 1)
    yield ["data", "threads", "fit", "in exact labellings", "peak memory", "X"]
    sizes = (f"{size / 2**20:,.0f} MiB" for size in (peak, X.nbytes))
    name = f"SIFT, {len(X):,} x 128, k={k:,}"
    yield [name, str(info()["threads"]), f"{fit:.0f} s", f"{fit / labelling:.2f}", *sizes]


if __name__ == "__main__":
    print_tables(__doc__, hierarchical, relatives, huge)
