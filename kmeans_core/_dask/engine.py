"""The Engine over a cluster's shards, and the whole fit."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from heapq import nsmallest
from itertools import chain, count
from typing import Any

import numpy as np

from .._arrays import MOST_ROWS
from .._backend import kernels
from .._engine import FarRow
from .._fit import (
    best_of_starts,
    check_n_clusters,
    draw_ranks,
    go_on_with_all_rows,
    is_short_of_rows,
    sample_size,
    warn_if_empty,
)
from .._input import NO_DIRECTION, check_heaviest, read_start
from .._options import N_CLUSTERS, Options, ParameterError, RandomDraws
from .._parallel_seeding import Ask, Part, draw_rows
from .._result import Clustering
from .._seeding import parallel_centers
from .._types import Array, Doubles, Indices
from .chunks import Reader, read_chunks
from .cluster import Cluster, exact_sum, open_cluster
from .predict import Measure, refused_labels
from .shard import Report, Shard, Step, add_reports


class DaskEngine:
    """An Engine whose rows stay in the shards. It holds the last Step, and the sums after it."""

    def __init__(self, cluster: Cluster, options: Options) -> None:
        self._cluster, self._options = cluster, options
        self._unit = options.metric == "cosine"
        self._numbers = count()
        self._started = False
        self._variance: float | None = None
        self.shift = 0.0
        self.n_empty = 0

    def restart(self) -> None:
        self._started = False

    def assign(self, centers: Array) -> int:
        last = self._step if self._started else None
        self._step: Step = Step(next(self._numbers), centers.copy())
        self._started = True
        self._report = self._ask_report(partial(Shard.advance, last=last, step=self._step))
        self.shift, self.n_empty = self._report.shift, int((self._report.sizes == 0).sum())
        return self._report.moved

    def _ask_report(self, question: Callable[[Shard], Report]) -> Report:
        return self._cluster.combined(question, add_reports)

    def update(self, centers: Array, everywhere: bool) -> None:
        if self._step.moves:
            self._report = self._ask_report(partial(Shard.report, step=self._step))
        kernels.write_means_of_totals(self._report.totals, centers, self._unit)

    def inertia(self) -> float:
        return self._cluster.total(partial(Shard.inertia, step=self._step))

    def _per_value(self, squares: float) -> float:
        return squares / (float(self._report.totals[..., -1].sum()) * self._cluster.chunks.d)

    def _mean_square(self, mean: Doubles | None) -> float:
        return self._per_value(
            self._cluster.total(partial(Shard.squares, step=self._step, mean=mean))
        )

    def variance(self) -> float:
        if self._variance is None:
            total = self._report.totals.sum(axis=(0, 1))
            self._variance = self._mean_square(total[None, :-1] / total[-1])
        return self._variance

    def variance_within(self, centers: Array, inertia: float) -> float:
        return self._mean_square(None) if self._unit else self._per_value(inertia)

    def sizes(self) -> Array:
        return self._report.sizes.copy()

    def farthest(self, count: int) -> list[FarRow]:
        question = partial(Shard.farthest, step=self._step, count=count)
        return self._cluster.combined(question, partial(_farthest_of, count))

    def move(self, row: int, cluster: int) -> None:
        self._step = self._step._replace(moves=(*self._step.moves, (row, cluster)))

    def labels(self) -> Any:
        """Lazy, so that the workers need keep nothing."""
        chunks = self._cluster.chunks
        if chunks.shuffled:
            return refused_labels(chunks)
        return Measure(chunks, self._step.centers, self._options).labels()

    def same_groups(self, result: Clustering, other: Clustering) -> bool:
        question = partial(Shard.label_pairs, centers=result.centers, others=other.centers)
        pairs = np.unique(np.concatenate(self._cluster.each(question)))
        return len(np.unique(pairs // len(result.centers))) == len(pairs)

    def ask_for_seeding(self) -> Ask:
        number = next(self._numbers)
        return lambda asked: self._cluster.each(partial(Shard.seed, number=number, question=asked))


def _farthest_of(count: int, lists: Sequence[list[FarRow]]) -> list[FarRow]:
    return nsmallest(count, chain.from_iterable(lists), key=lambda far: (-far.cost, far.row))


def fit(X: Any, k: int, sample_weight: Any, options: Options) -> Clustering:
    _refuse_what_cannot_run(options)
    N_CLUSTERS.check("n_clusters", k)
    k, chunks = int(k), read_chunks(X)
    if not (isinstance(options.init, str) or callable(options.init)):
        options = replace(options, init=read_start(options.init, k, chunks, options))
    if chunks.first_rows() is not None:
        check_n_clusters(k, sum(chunks.lengths))
    size, reader = sample_size(MOST_ROWS, k, options), Reader.of(chunks, options)
    with (
        open_cluster(chunks, sample_weight, reader, keep=size is None) as cluster,
        RandomDraws(options.random_state) as random,
    ):
        check_n_clusters(k, cluster.n)
        usable = _usable_rows(cluster, sample_weight, options)
        if size is None:
            result, n_empty = _best_fit(X, cluster, k, options, random)
        elif size >= sum(usable):
            return fit(X, k, sample_weight, replace(options, max_samples=None))
        else:
            with closing(cluster.sample(draw_ranks(sum(usable), size, random), usable)) as sample:
                result, n_empty = _best_fit(X, sample, k, options, random)
            if is_short_of_rows(result, n_empty, options):
                with open_cluster(chunks, sample_weight, reader, keep=True) as whole:
                    return go_on_with_all_rows(DaskEngine(whole, options), result, options)
            answers = cluster.each(partial(Shard.total_cost, centers=result.centers))
            result = replace(result, inertia=exact_sum([cost for cost, _ in answers]))
        warn_if_empty(result, n_empty, options)
        return result


def _usable_rows(cluster: Cluster, sample_weight: Any, options: Options) -> Sequence[int]:
    """How many rows of each shard a fit can learn from. It needs some, and weights in range."""
    if sample_weight is None and options.metric != "cosine":
        return [length for length in cluster.chunks.lengths if length]
    heaviest, usable = zip(*cluster.each(Shard.weigh), strict=True)
    check_heaviest(max(heaviest))
    if not any(usable):
        raise ValueError(NO_DIRECTION)
    return usable


def _best_fit(
    X: Any, cluster: Cluster, k: int, options: Options, random: np.random.RandomState
) -> tuple[Clustering, int]:
    engine, init, chunks = DaskEngine(cluster, options), options.init, cluster.chunks

    def start() -> Array:
        if not isinstance(init, str):
            given = init(X, k, random_state=random) if callable(init) else init
            return read_start(given, k, chunks, options)
        if init == "random":
            return _random_centers(engine.ask_for_seeding(), k, random)
        return parallel_centers(engine.ask_for_seeding(), k, options, random)

    return best_of_starts(engine, k, options, start, engine.same_groups)


def _refuse_what_cannot_run(options: Options) -> None:
    if options.power != 2:
        raise ParameterError(
            f"metric={options.metric!r} cannot be fitted on Dask: its centres do not follow from "
            "sums of rows. Use 'euclidean' or 'cosine'."
        )
    if options.refine:
        raise ParameterError(f"refine={options.refine!r} cannot run on Dask.")


def _random_centers(ask: Ask, k: int, random: np.random.RandomState) -> Array:
    """Rows by weight, without replacement, from the draws that RandomState.choice would make."""
    taken = np.empty(0, dtype=np.intp)
    centers: list[Array] = []
    while len(taken) < k:
        uniforms = random.random_sample(k - len(taken))
        rows, values = draw_rows(ask, partial(_weights_without, taken), uniforms)
        if not values:
            break
        taken, centers = np.append(taken, rows), centers + values
    return np.array(centers)[np.arange(k) % len(centers)]


def _weights_without(taken: Indices, part: Part) -> Doubles:
    weights, rows = part.masses(), taken - part.first
    weights[rows[(rows >= 0) & (rows < len(weights))]] = 0
    return weights
