"""Time the estimators on sparse data, in mini-batches, on frames and in small calls."""

import argparse
import contextlib
import io
import os
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from importlib import import_module, metadata
from itertools import product
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from bench import CHECKOUT, reference, report, runner
from bench.contestants import OURS
from bench.data import GRIDS, Array, blobs, noise, stored
from bench.results import Results
from bench.timing import DATA, Host, Measurement, best_time, prepare_environment

MODULES = {
    OURS: "kmeans_core",
    "scikit-learn": "sklearn.cluster",
    "sparsekmeans": "sparsekmeans",
    "sparsekmeans-elkan": "sparsekmeans",
    "faiss-cpu": "faiss",
}
SEEDS = range(3)
SMALL_CALLS = 200


@dataclass(frozen=True)
class Case:
    task: str
    name: str
    description: str
    peers: tuple[str, ...]
    # From the contestant's name and the data folder to its measurement.
    job: Callable[[str, Path], Measurement]


def library(name: str) -> Any:
    return import_module(MODULES[name])


def repeated(call: Callable[[int], Any], arguments: range) -> tuple[Measurement, list[Any]]:
    """The mean time of a call over these arguments, and its results."""
    measurement, results = best_time(lambda: [call(argument) for argument in arguments])
    assert measurement.seconds is not None
    return replace(measurement, seconds=measurement.seconds / len(arguments)), results


def inertia_about_means(X: Any, labels: Array) -> float:
    """For sparse rows, and from labels alone, which is what all the contestants return."""
    sums = (X[labels == label].sum(axis=0) for label in np.unique(labels))
    sizes = np.unique(labels, return_counts=True)[1]
    explained = sum(np.square(total).sum() / size for total, size in zip(sums, sizes, strict=True))
    return float(np.square(X.data).sum() - explained)


def sparse_fit(method: str, k: int, name: str, folder: Path) -> Measurement:
    from scipy.sparse import load_npz
    from sklearn.feature_extraction.text import TfidfTransformer

    X = TfidfTransformer().fit_transform(load_npz(folder / "reuters_counts.npz"))

    def fit(seed: int) -> Any:
        if not name.startswith("sparsekmeans"):
            return getattr(library(name), method)(k, random_state=seed).fit(X).labels_
        threads = int(os.environ["OMP_NUM_THREADS"])
        estimator = getattr(library(name), "ElkanKmeans" if "elkan" in name else "LloydKmeans")
        with contextlib.redirect_stdout(io.StringIO()):
            return estimator(n_clusters=k, n_threads=threads, random_state=seed).fit(X)

    measurement, labels = repeated(fit, SEEDS)
    return replace(measurement, inertia=fmean(inertia_about_means(X, each) for each in labels))


def dense_fits(estimator: Any, X: Array, held: Any, k: int) -> Measurement:
    estimator(2).fit(held[:256])  # so that loading code counts as neither time nor memory
    measurement, models = repeated(lambda seed: estimator(k, random_state=seed).fit(held), SEEDS)
    inertias = (reference.inertia(X, m.cluster_centers_, m.labels_) for m in models)
    return replace(measurement, inertia=fmean(inertias))


def minibatch_fit(row_name: str, name: str, folder: Path) -> Measurement:
    row = next(row for row in GRIDS["main"] if row.name == row_name)
    X = row.load(folder)
    return dense_fits(library(name).MiniBatchKMeans, X, X, row.k)


def frame_call(kind: str, d: int, method: str, name: str, folder: Path) -> Measurement:
    X = blobs(5_000_000 // d, d, 16, spread=3)(folder)
    X[:, 0] = X[:, 0].round()
    columns = {f"x{j}": X[:, j] for j in range(d)}
    if kind == "mixed":
        columns["x0"] = columns["x0"].astype(int)
    frame = import_module("polars" if kind == "polars" else "pandas").DataFrame(columns)
    if kind == "by-column":  # as read_csv leaves it
        frame = import_module("pandas").DataFrame(
            {c: v.copy() for c, v in columns.items()}, copy=False
        )
    if method == "fit":
        return dense_fits(library(name).KMeans, X, frame, 16)
    model = library(name).KMeans(16, random_state=0).fit(frame[:2000])
    return best_time(lambda: model.predict(frame))[0]


def iris_fit(name: str, folder: Path) -> Measurement:
    X, estimator = stored("iris")(folder).astype(np.float64), library(name).KMeans
    return repeated(lambda seed: estimator(3, random_state=seed).fit(X), range(SMALL_CALLS))[0]


def one_row(k: int, d: int, name: str, folder: Path) -> Measurement:
    X = noise(k + SMALL_CALLS, d)(folder).astype(np.float32)
    centers, rows = X[:k], list(X[k:, None])
    if name == "faiss-cpu":
        index = library(name).IndexFlatL2(d)
        index.add(centers)
        return repeated(lambda i: index.search(rows[i], 1), range(SMALL_CALLS))[0]
    model = library(name).KMeans(k, init=centers, max_iter=1).fit(centers)
    return repeated(lambda i: model.predict(rows[i]), range(SMALL_CALLS))[0]


def cases() -> Iterator[Case]:
    usual = ("scikit-learn",)
    for k in 20, 200:
        name, shape = f"reuters-{k}", f"19,042 x 20,000 TF-IDF, k={k}"
        yield Case(
            "sparse",
            name,
            shape,
            (*usual, "sparsekmeans", "sparsekmeans-elkan"),
            partial(sparse_fit, "KMeans", k),
        )
        yield Case("minibatch", name, shape, usual, partial(sparse_fit, "MiniBatchKMeans", k))
    for row in GRIDS["main"]:
        if row.name != "blobs":  # scikit-learn's time grows with the square of the rows
            shape = f"{row.dtype}, k={row.k:,}"
            yield Case("minibatch", row.name, shape, usual, partial(minibatch_fit, row.name))
    for kind, d in product(("pandas", "by-column", "mixed", "polars"), (10, 100)):
        for method in "fit", "predict":
            shape, job = f"{5_000_000 // d:,} x {d}, k=16", partial(frame_call, kind, d, method)
            yield Case(f"frame-{method}", f"{kind}-{d}", shape, usual, job)
    yield Case("small", "iris-fit", "a default fit, k=3", usual, iris_fit)
    for k, d in (3, 4), (10, 64), (256, 128), (1024, 256):
        shape = f"predict for one row of {d} float32, k={k:,}"
        yield Case("small", f"row-{k}", shape, (*usual, "faiss-cpu"), partial(one_row, k, d))


def _job(case: Case, name: str, folder: Path, rival: float) -> Measurement:
    warnings.simplefilter("ignore")
    try:
        return case.job(name, folder)
    except (FileNotFoundError, ImportError):
        return Measurement(note="the data or a library is absent")


def _introduce(name: str) -> str:
    getattr(library(name), "KMeans", None)  # Loads scikit-learn now, and not again in every job.
    return (
        str(library(name).info()) if name == OURS else metadata.version(name.removesuffix("-elkan"))
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.estimators", description=__doc__)
    tasks = list(dict.fromkeys(case.task for case in cases()))
    add = parser.add_argument
    add("--tasks", nargs="+", choices=tasks, default=tasks)
    add("--rows", nargs="+", choices=sorted({case.name for case in cases()}), metavar="ROW")
    add("--contestants", nargs="+", choices=MODULES, default=list(MODULES))
    add("--threads", type=int, default=os.cpu_count(), help="default: %(default)s")
    add("--data", type=Path, default=DATA, help="folder of .npz files")
    add("--out", type=Path, default=CHECKOUT / "docs", help="folder for the table")
    args = parser.parse_args()
    prepare_environment(args.threads)
    results = Results(CHECKOUT / f"bench/results/estimators-{args.threads}-threads.json")
    results.setup["machine"] = runner.describe_machine(args.threads)
    with contextlib.ExitStack() as stack:
        hosts = {name: stack.enter_context(Host()) for name in args.contestants}
        for name in args.contestants:
            try:
                results.setup[name] = hosts[name].run(_introduce, name)
            except ImportError as error:
                print(f"{name} sits out: it is not installed ({error})")
                del hosts[name]
        for case in cases():
            if case.task not in args.tasks or case.name not in (args.rows or [case.name]):
                continue
            results.rows[case.name], cell = case.description, results.cell(case.task, case.name)
            for name in (name for name in (OURS, *case.peers) if name in hosts):
                cell[name] = hosts[name].measure(partial(_job, case, name, args.data))
            print(report.progress_line(f"{case.task:14}", case.name, cell), flush=True)
            results.save()
    args.out.mkdir(parents=True, exist_ok=True)
    page = args.out / "benchmark-estimators-results.md"
    page.write_text(report.markdown(results, parser.prog), encoding="utf-8")
    print(f"Wrote {page}")


if __name__ == "__main__":
    main()
