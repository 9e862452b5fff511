"""How good the answers of refine=True are, and what they cost.

Run `python -m bench.quality`; it prints Markdown tables. It needs bkmeans and ckmeans.
"""

import argparse
import csv
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from bench import reference
from bench.data import GRIDS, Array, stored
from bench.report import format_time, table
from bench.runner import describe_machine
from bench.timing import DATA, Host, Measurement, prepare_environment, timed

LABELLED = ["s1", "s2", "s3", "s4", "a1", "a2", "a3", "unbalance", "birch1", "birch2", "d31", "r15"]
LABELLED += ["dim032", "dim128"]
LARGE = ["letter", "cities500", "kdd99", "blobs", "sift", "wordllama256"]
COLUMNS: dict[str, Callable[[np.random.Generator, int], Array]] = {
    "normal": lambda rng, n: rng.standard_normal(n),
    "uniform": lambda rng, n: rng.random(n),
    "log-normal": lambda rng, n: rng.lognormal(size=n),
    "10 groups": lambda rng, n: rng.standard_normal(n) + 30 * rng.integers(10, size=n),
}


def ours(X: Array, k: int, seed: int, refine: int) -> Array:
    from kmeans_core import kmeans

    return kmeans(X, k, random_state=seed, refine=refine).centers


def scikit_learn(X: Array, k: int, seed: int, n_init: int) -> Array:
    from sklearn.cluster import KMeans

    return np.asarray(KMeans(k, random_state=seed, n_init=n_init).fit(X).cluster_centers_)


def breathing(X: Array, k: int, seed: int) -> Array:
    from bkmeans import BKMeans

    return np.asarray(BKMeans(n_clusters=k, random_state=seed).fit(X).cluster_centers_)


def ckmeans(X: Array, k: int, _seed: int) -> Array:
    from ckmeans import ckmeans

    return np.array([[group.mean()] for group in ckmeans(X[:, 0], k)])


Fit = Callable[[Array, int, int], Array]
PLAIN, REFINED = partial(ours, refine=0), partial(ours, refine=1)
CONTESTANTS: dict[str, Fit] = {
    "scikit-learn": partial(scikit_learn, n_init=1),
    "scikit-learn, n_init=10": partial(scikit_learn, n_init=10),
    "bkmeans": breathing,
    "refine=True": REFINED,
    "refine=10": partial(ours, refine=10),
}


class Run(NamedTuple):
    seconds: float
    centers: Array


class Job(NamedTuple):
    X: Array
    k: int
    seed: int


def _time_jobs(fit: Fit, jobs: list[Job]) -> list[Run]:
    fit(*jobs[0])  # for the imports
    return [Run(*timed(partial(fit, *job), 0, 1)) for job in jobs]


def run(fit: Fit, jobs: list[Job]) -> list[Run]:
    """Each job once, in a process of the contestant's own."""
    with Host() as host:
        return host.run(_time_jobs, fit, jobs)


def inertias(jobs: list[Job], runs: list[Run]) -> Array:
    return np.array([reference.inertia(j.X, r.centers) for j, r in zip(jobs, runs, strict=True)])


def mean_time(runs: list[Run], repeats: int) -> str:
    return format_time(Measurement(sum(run.seconds for run in runs) / repeats))


def best_known(data: Path, seeds: int) -> str:
    with open(data / "best_known.csv", newline="") as file:
        problems = list(csv.DictReader(file))
    sets = {name: stored(name)(data).astype(float) for name in {p["dataset"] for p in problems}}
    jobs = [Job(sets[p["dataset"]], int(p["k"]), seed) for p in problems for seed in range(seeds)]
    known = np.repeat([float(p["sse"]) for p in problems], seeds)
    rows = []
    for name, fit in CONTESTANTS.items():
        runs = run(fit, jobs)
        gaps = inertias(jobs, runs) / known - 1
        figures = gaps.mean(), gaps.clip(min=0).mean(), gaps.max()
        rows.append([name, *(f"{gap:.3%}" for gap in figures), mean_time(runs, seeds)])
    return table(["", "mean gap", "with no credit below 0", "worst gap", "time for all"], rows)


def _one_center_each(centers: Array, true_centers: Array) -> bool:
    pairs = (centers, true_centers), (true_centers, centers)
    return all(len(set(reference.nearest(*pair))) == len(centers) for pair in pairs)


def labelled(data: Path, seeds: int) -> str:
    jobs, truths = [], []
    for name in LABELLED:
        X, labels = stored(name)(data).astype(float), np.load(data / f"{name}.npz")["labels"]
        means = np.array([X[labels == j].mean(axis=0) for j in range(labels.max() + 1)])
        jobs += [Job(X, len(means), seed) for seed in range(seeds)]
        truths += [means] * seeds
    rows = []
    for name, fit in CONTESTANTS.items():
        runs = run(fit, jobs)
        right = sum(map(_one_center_each, (run.centers for run in runs), truths))
        rows.append([name, f"{right} of {len(jobs)}", mean_time(runs, seeds)])
    return table(["", "runs that find every cluster", "time for all"], rows)


def large(data: Path, seeds: int) -> str:
    rows = []
    for row in (row for row in GRIDS["main"] if row.name in LARGE):
        X = row.load(data)
        jobs = [Job(X, row.k, seed) for seed in range(seeds)]
        plain, refined = run(PLAIN, jobs), run(REFINED, jobs)
        change = inertias(jobs, refined).sum() / inertias(jobs, plain).sum() - 1
        times = mean_time(plain, seeds), mean_time(refined, seeds)
        rows.append([row.name, f"{len(X):,} x {X.shape[1]}", str(row.k), *times, f"{change:.2%}"])
    return table(["data", "shape", "k", "plain", "refine=True", "inertia"], rows)


def one_column(_data: Path, seeds: int) -> str:
    rows = []
    for name, draw in COLUMNS.items():
        columns = (draw(np.random.default_rng(seed), 10**6) for seed in range(seeds))
        jobs = [Job(column[:, None], 16, 0) for column in columns]
        theirs, refined = run(ckmeans, jobs), run(REFINED, jobs)
        difference = np.abs(inertias(jobs, refined) / inertias(jobs, theirs) - 1).max()
        times = mean_time(theirs, seeds), mean_time(refined, seeds)
        rows.append([name, *times, f"{difference:.0e}"])
    return table(["values", "ckmeans", "refine=True", "relative difference in inertia"], rows)


def main() -> None:
    tables = {make.__name__: make for make in (best_known, labelled, large, one_column)}
    parser = argparse.ArgumentParser(prog="python -m bench.quality", description=__doc__)
    add = parser.add_argument
    add("--tables", nargs="+", choices=tables, default=list(tables))
    add("--seeds", type=int, default=3, help="runs of each problem; default: %(default)s")
    add("--threads", type=int, default=2, help="default: %(default)s")
    add("--data", type=Path, default=DATA, help="folder of .npz files")
    args = parser.parse_args()
    prepare_environment(args.threads)
    print(describe_machine(args.threads))
    for name in args.tables:
        print(f"\n## {name}\n\n{tables[name](args.data, args.seeds)}", flush=True)


if __name__ == "__main__":
    main()
