"""The passes of k-means|| (Bahmani et al. 2012), over rows that may lie in several parts.

Each round draws a batch of candidates in proportion to weight x cost, where a row's cost is to its
nearest candidate so far. Unlike the paper's coin for each row, a batch is a fixed number of draws
along one running sum, so how the rows are split into parts changes only that sum's rounding.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from .._core.data import Data
from .._core.predict import label_rows
from .._core.reporting import steps
from .._data.draws import Random
from .._data.options import Options
from .._data.types import Array, Doubles, Indices

ROUNDS = 5
# Rows are labelled and then measured. A block of this size is still in memory for the second.
_BLOCK_VALUES = 2**23

Batches: TypeAlias = "tuple[Array, ...]"
Mass: TypeAlias = "Callable[[Part], Doubles]"
Ask: TypeAlias = "Callable[[Callable[[Part], Any]], list[Any]]"
"""Puts a question to every part, and returns the answers in row order."""


class Part:
    """Consecutive rows, with each one's nearest candidate.

    Every question brings all the batches, so a new Part can stand in for one that was lost.
    """

    def __init__(self, data: Data, weights: Doubles | None, options: Options) -> None:
        self.data, self.weights, self.options = data, weights, options
        self.first = data.first_row or 0
        self._batches_met = 0

    def _meet(self, batches: Batches) -> None:
        n, d = self.data.n, self.data.rows.stored_per_row
        if not self._batches_met:
            self._costs, self._nearest = np.full(n, np.inf), np.zeros(n, dtype=np.int32)
        size = max(2**14, min(_BLOCK_VALUES // d, 2**18))
        for place in range(self._batches_met, len(batches)):
            offset = sum(map(len, batches[:place]))
            for first in range(0, n, size):
                rows = slice(first, min(first + size, n))
                block = self.data if n <= size else self.data.take(np.r_[rows])
                assignment = label_rows(block, batches[place], self.options)
                costs = np.empty(block.rows.n)
                assignment.inertia(costs)
                nearer = costs < self._costs[rows]
                np.copyto(self._nearest[rows], assignment.labels + offset, where=nearer)
                np.minimum(self._costs[rows], costs, out=self._costs[rows])
            self._batches_met = place + 1

    def masses(self, batches: Batches = ()) -> Doubles:
        """A new array of each row's weight, times its cost if there are candidates."""
        if not batches:
            return np.ones(self.data.n) if self.weights is None else self.weights.copy()
        self._meet(batches)
        return self._costs.copy() if self.weights is None else self._costs * self.weights

    def shares(self, batches: Batches) -> Array:
        """The weight of the rows that are nearest to each candidate."""
        self._meet(batches)
        return np.bincount(self._nearest, self.weights, minlength=sum(map(len, batches)))


def draw_by_mass(ask: Ask, mass: Mass, uniforms: Doubles) -> tuple[Indices, list[Array]]:
    """Draw a row with each number in [0, 1), in proportion to its mass.

    Returns the indices and values of the distinct rows in order of drawing; none without mass.
    """
    totals = {first: total for first, total in ask(partial(_total, mass)) if total}
    if not totals:
        return np.empty(0, dtype=np.intp), []
    edges = np.cumsum([0, *totals.values()])
    owners = _locate(edges[1:], uniforms * edges[-1])
    spots = uniforms * edges[-1] - edges[owners]
    wanted = {first: spots[owners == place] for place, first in enumerate(totals)}
    found = [answer for answer in ask(partial(_pick, mass, wanted)) if answer is not None]
    rows = np.concatenate([rows for rows, _ in found])
    values = [row for _, block in found for row in block]
    as_drawn = np.argsort(np.argsort(owners, kind="stable"))
    distinct = as_drawn[np.sort(np.unique(rows[as_drawn], return_index=True)[1])]
    return rows[distinct], [values[place] for place in distinct]


def _locate(running: Doubles, spots: Doubles) -> Indices:
    """The entry of a running sum that each spot falls in; past the end, the last with mass."""
    return running.searchsorted(spots, "right").clip(max=running.searchsorted(running[-1]))


def _total(mass: Mass, part: Part) -> tuple[int, float]:
    return part.first, float(mass(part).sum())


def _pick(mass: Mass, wanted: dict[int, Doubles], part: Part) -> tuple[Indices, Array] | None:
    if not len(spots := wanted.get(part.first, np.empty(0))):
        return None
    masses = mass(part)
    rows = _locate(np.cumsum(masses, out=masses), spots)
    return part.first + rows, part.data.as_centers(rows)


def draw_candidates(
    ask: Ask, k: int, random: Random, verbose: int, left_out: int = 0, fixed: Array | None = None
) -> tuple[Array, Doubles]:
    """Distinct rows that stand for the data, and the weight that each stands for.

    There are at least k of them, unless the data has fewer. The `fixed` centres come first.
    """
    batches: Batches = ()
    seen: set[bytes] = set()

    def add_batch(draws: int) -> bool:
        nonlocal batches
        mass = partial(Part.masses, batches=batches)
        drawn = {
            row.tobytes(): row for row in draw_by_mass(ask, mass, random.random_sample(draws))[1]
        }
        new = [row for key, row in drawn.items() if key not in seen]
        seen.update(drawn)
        batches += (np.array(new),) if new else ()
        return bool(new)

    if fixed is None:
        add_batch(1)
    else:
        batches = (fixed,)
        seen.update(row.tobytes() for row in fixed)
    # Few clusters still need a fair picture of the data, which is cheap unless rows are wide.
    draws = max(k, min(64, 2**18 // (batches[0].shape[1] + left_out)))
    more = all(add_batch(draws) for _ in steps(range(ROUNDS), "Seeding", verbose))
    # Where a few far rows take most draws of a round, the rounds have found too few.
    while more and len(seen) < 3 * k:
        more = add_batch(draws)
    shares = np.array(ask(partial(Part.shares, batches=batches)), dtype=np.float64)
    return np.concatenate(batches), shares.sum(axis=0)
