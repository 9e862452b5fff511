"""The state of mini-batch k-means, and the step that takes in one batch."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .._core.backend import kernels
from .._core.data import Data, read_data
from .._core.predict import label_rows
from .._core.prepared import team_for
from .._data.draws import Random
from .._data.metrics import metric_of
from .._data.options import Group, Options, option
from .._data.rules import NON_NEGATIVE, integer
from .._data.types import Array, Doubles, Indices, Labels


@dataclass(kw_only=True, eq=False, repr=False)
class Batching(Group):
    """The options that only mini-batches have."""

    batch_size: int = option(1024, integer(1), "The rows in one step.")
    max_no_improvement: int | None = option(
        10,
        integer(0).or_else(None),
        "Stop after this many steps without a new low of the smoothed cost.",
    )
    init_size: int | None = option(
        None, integer(1).or_else(None), "The rows sampled for a seeding; 3 x batch_size if unset."
    )
    reassignment_ratio: float = option(
        0.01, NON_NEGATIVE, "A centre with less than this share of the largest count may be moved."
    )


class Batch(NamedTuple):
    """Rows, with their labels and costs at the present centres."""

    rows: kernels.Rows
    weights: Doubles | None
    labels: Labels
    costs: Doubles


class RunningMeans:
    """Centres in float64, and the weight of the rows that each has taken in."""

    def __init__(
        self,
        centers: Array,
        counts: Array,
        options: Options,
        batching: Batching,
        unchecked: int = 0,
    ) -> None:
        self.centers: Doubles = np.array(centers, np.float64, order="C")
        self.counts: Doubles = np.array(counts, np.float64)
        self.unchecked = unchecked  # rows since the last look for starved centres
        self._options = options
        self._ratio = min(batching.reassignment_ratio, 1) if options.empty == "relocate" else 0

    def add(self, batch: Batch, team: kernels.Team, random: Random) -> None:
        rows, weights, labels, _ = batch
        k, metric = len(self.centers), metric_of(self._options.metric, self._options.p)
        if metric.has_means:
            kernels.blend(rows, weights, labels, self.centers, self.counts, team)
        else:
            # There is no running median, so the batches' own optima are averaged.
            sums, optima = kernels.Sums(rows, weights, k, team), self.centers.copy()
            sums.follow(labels)
            kernels.write_minimizers(sums, metric.p, optima, True)
            totals = self.counts + sums.tally()[1]
            kept = self.counts / np.where(totals > 0, totals, 1)
            self.centers[:] = optima + (self.centers - optima) * kept[:, None]
            self.counts[:] = totals
        self.unchecked += rows.n
        if self._ratio and self.unchecked >= max(10 * k, 4 * rows.n):
            self.unchecked = 0
            self._move_starved(batch, random)

    def label_and_add(self, data: Data, random: Random) -> None:
        assignment, costs = label_rows(data, self.centers, self._options), np.empty(data.n)
        assignment.inertia(costs)
        team = team_for(data, len(self.centers), self._options)
        self.add(Batch(data.rows, data.training_weights(), assignment.labels, costs), team, random)

    def centers_as(self, dtype: np.dtype[Any]) -> Array:
        """The centres in the model's dtype, which a batch of wider values may have outgrown."""
        try:
            with np.errstate(over="raise"):
                return self.centers.astype(dtype, copy=False)
        except FloatingPointError:
            raise ValueError(
                f"The values are too large for this model's {dtype} centres."
            ) from None

    def _move_starved(self, batch: Batch, random: Random) -> None:
        """Move centres with a low count into random rows' clusters, unless they are needed."""
        rows, weights, labels, costs = batch
        counts = self.counts
        enough = self._ratio * counts.max()
        starved = np.flatnonzero(counts < enough)
        if not len(starved):
            return
        # A small cluster far from the rest stays: its rows would cost more than an average
        # cluster does, if they had to join the nearest centre that is not starved.
        gaps, lonely = np.empty(len(starved)), read_data(self.centers[starved], self._options)
        label_rows(lonely, self.centers[counts >= enough], self._options).inertia(gaps)
        starved = starved[counts[starved] / counts.mean() * gaps < np.average(costs, 0, weights)]
        if not len(starved):
            return
        population = rows.n if weights is None else weights.cumsum()
        chosen = np.unique(draw_batch(population, min(len(starved), (rows.n + 1) // 2), random))
        starved = starved[: len(chosen)]
        # In many dimensions a centre on a row wins no other row. Part of the way there from the
        # row's own centre, it splits that cluster.
        places = rows.take(chosen).dense() * 0.25 + self.centers[labels[chosen]] * 0.75
        self.centers[starved] = read_data(places, self._options).rows.dense()  # unit, for cosine
        counts[starved] = 2 * enough  # time to gather rows


def draw_batch(population: int | Doubles, size: int, random: Random) -> Indices:
    """Ascending rows: one from each of `size` equal shares of a count or a running weight."""
    places = random.random_sample(size)
    places += np.arange(size)
    # The factor keeps rounding from reaching the end.
    if isinstance(population, int):
        places *= population / size * (1 - 2**-50)
        return places.astype(np.intp)
    places *= population[-1] / size * (1 - 2**-50)
    return population.searchsorted(places, side="right")
