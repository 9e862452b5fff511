"""The Engine over the shards, and the whole fit."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from heapq import nsmallest
from itertools import chain, count
from typing import Any

import numpy as np

from .._core.backend import kernels
from .._core.engine import FarRow
from .._core.results import Clustering
from .._data.arrays import MOST_ROWS
from .._data.centers import Shape, read_start
from .._data.draws import Random, RandomDraws, draw_ranks
from .._data.metrics import NO_DIRECTION, WITH_MEANS, Metric, metric_of
from .._data.options import Options, refuse
from .._data.rules import N_CLUSTERS, ParameterError
from .._data.types import Array, Count, Doubles, Indices
from .._data.weights import check_heaviest
from .._methods.fit import (
    best_of_starts,
    check_n_clusters,
    go_on_with_all_rows,
    is_short_of_rows,
    sample_size,
    warn_if_empty,
)
from .._methods.parallel_seeding import Ask, Part, draw_by_mass
from .._methods.seeding import parallel_centers, start_centers
from .chunks import Reader, read_chunks
from .predict import LazyPass, refused_labels
from .shard import Report, Shard, Step, add_reports
from .shards import Shards, combined_objective, open_shards


class DaskEngine:
    """An Engine whose rows stay in the shards. It holds the last Step, and the sums after it."""

    def __init__(self, shards: Shards, options: Options) -> None:
        self._shards, self._options = shards, options
        self._metric = metric_of(options.metric, options.p)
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
        self.shift, self.n_empty = self._report.shift, len(self.empty())
        return self._report.moved

    def empty(self) -> list[int]:
        empty: list[int] = np.flatnonzero(self._report.sizes == 0).tolist()
        return empty

    def _ask_report(self, question: Callable[[Shard], Report]) -> Report:
        return self._shards.combined(question, add_reports)

    def update(self, centers: Array, everywhere: bool) -> None:
        if self._step.moves:
            self._report = self._ask_report(partial(Shard.report, step=self._step))
        kernels.write_means_of_totals(self._report.totals, centers, self._metric.unit_rows)

    def inertia(self) -> float:
        return self._shards.total(partial(Shard.inertia, step=self._step))

    def _per_value(self, squares: float) -> float:
        return squares / (float(self._report.totals[..., -1].sum()) * self._shards.chunks.d)

    def _mean_square(self, mean: Doubles | None) -> float:
        return self._per_value(
            self._shards.total(partial(Shard.squares, step=self._step, mean=mean))
        )

    def variance(self) -> float:
        if self._variance is None:
            total = self._report.totals.sum(axis=(0, 1))
            self._variance = self._mean_square(total[None, :-1] / total[-1])
        return self._variance

    def variance_within(self, centers: Array, inertia: float) -> float:
        return self._per_value(inertia) if self._metric.is_euclidean else self._mean_square(None)

    def sizes(self) -> Array:
        return self._report.sizes.copy()

    def farthest(self, count: int) -> list[FarRow]:
        question = partial(Shard.farthest, step=self._step, count=count)
        return self._shards.combined(question, partial(_farthest_of, count))

    def move(self, row: int, cluster: int) -> None:
        self._step = self._step._replace(moves=(*self._step.moves, (row, cluster)))

    def labels(self) -> Any:
        """Lazy, so that the workers need keep nothing."""
        chunks = self._shards.chunks
        if chunks.shuffled:
            return refused_labels(chunks)
        return LazyPass(chunks, self._step.centers, self._options).labels()

    def same_groups(self, result: Clustering, other: Clustering) -> bool:
        question = partial(Shard.label_pairs, centers=result.centers, others=other.centers)
        pairs = np.unique(np.concatenate(self._shards.each(question)))
        return len(np.unique(pairs // len(result.centers))) == len(pairs)

    def ask_for_seeding(self) -> Ask:
        number = next(self._numbers)
        return lambda asked: self._shards.each(partial(Shard.seed, number=number, question=asked))


def _farthest_of(count: int, lists: Sequence[list[FarRow]]) -> list[FarRow]:
    return nsmallest(count, chain.from_iterable(lists), key=lambda far: (-far.cost, far.row))


def fit(X: Any, k: Count, sample_weight: Any, options: Options) -> Clustering:
    metric = metric_of(options.metric, options.p)
    _refuse_what_cannot_run(options, metric)
    N_CLUSTERS.check("n_clusters", k)
    k, chunks = int(k), read_chunks(X)
    if options.start == "centers":
        options = replace(options, init=read_start(options.init, k, chunks, metric))
    if chunks.first_rows() is not None:
        check_n_clusters(k, sum(chunks.lengths))
    size, reader = sample_size(MOST_ROWS, k, options), Reader.of(chunks, options)
    with (
        open_shards(chunks, sample_weight, reader, keep=size is None) as shards,
        RandomDraws(options.random_state) as random,
    ):
        check_n_clusters(k, shards.n)
        usable = _usable_rows(shards, sample_weight, metric)
        if size is None:
            result, n_empty = _best_fit(X, shards, k, options, random)
        elif size >= sum(usable):
            return fit(X, k, sample_weight, replace(options, max_samples=None))
        else:
            with closing(shards.sample(draw_ranks(sum(usable), size, random), usable)) as sample:
                result, n_empty = _best_fit(X, sample, k, options, random)
            if is_short_of_rows(result, n_empty, options):
                with open_shards(chunks, sample_weight, reader, keep=True) as whole:
                    return go_on_with_all_rows(DaskEngine(whole, options), result, options)
            answers = shards.each(partial(Shard.total_cost, centers=result.centers))
            result = replace(
                result, inertia=combined_objective(metric, [cost for cost, _ in answers])
            )
        warn_if_empty(result, n_empty, options)
        return result


def _usable_rows(shards: Shards, sample_weight: Any, metric: Metric) -> Sequence[int]:
    """How many rows of each shard a fit can learn from. It needs some, and weights in range."""
    if sample_weight is None and not metric.unit_rows:
        return [length for length in shards.chunks.lengths if length]
    heaviest, usable = zip(*shards.each(Shard.weigh), strict=True)
    check_heaviest(max(heaviest))
    if not any(usable):
        raise ValueError(NO_DIRECTION)
    return usable


def _best_fit(
    X: Any, shards: Shards, k: int, options: Options, random: Random
) -> tuple[Clustering, int]:
    engine = DaskEngine(shards, options)
    start = partial(start_centers, _DaskSeeds(X, shards.chunks, engine), k, options, random)
    return best_of_starts(engine, k, options, start, engine.same_groups)


def _refuse_what_cannot_run(options: Options, metric: Metric) -> None:
    if not metric.has_means:
        raise ParameterError(
            f"metric={options.metric!r} cannot be fitted on Dask: its centres do not follow from "
            f"sums of rows. Use {WITH_MEANS}."
        )
    if options.algorithm == "hierarchical":
        raise ParameterError("algorithm='hierarchical' cannot run on Dask.")
    if options.refine:
        raise ParameterError(f"refine={options.refine!r} cannot run on Dask.")
    refuse("Dask", options.constraints, "the rows must be in one process")


@dataclass
class _DaskSeeds:
    collection: Any
    shape: Shape
    engine: DaskEngine

    def for_caller(self) -> Any:
        return self.collection

    def parallel(self, k: int, options: Options, random: Random) -> Array:
        return parallel_centers(self.engine.ask_for_seeding(), k, options, random)

    plusplus = parallel  # k passes over a cluster would take too long

    def random(self, k: int, random: Random) -> Array:
        """By weight, without replacement, from the draws that RandomState.choice would make."""
        ask = self.engine.ask_for_seeding()
        taken = np.empty(0, dtype=np.intp)
        centers: list[Array] = []
        while len(taken) < k:
            uniforms = random.random_sample(k - len(taken))
            rows, values = draw_by_mass(ask, partial(_weights_without, taken), uniforms)
            if not values:
                break
            taken, centers = np.append(taken, rows), centers + values
        return np.array(centers)[np.arange(k) % len(centers)]


def _weights_without(taken: Indices, part: Part) -> Doubles:
    weights, rows = part.masses(), taken - part.first
    weights[rows[(rows >= 0) & (rows < len(weights))]] = 0
    return weights
