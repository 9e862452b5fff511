"""refine=True: searching on from Lloyd's local optimum."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ._backend import kernels
from ._engine import LocalEngine
from ._lloyd import lloyd
from ._options import Options
from ._result import Clustering, Iteration
from ._types import Array

# The two halves of a split cluster start this share of the way to one of its rows.
_NUDGE = 0.125


def refine(
    engine: LocalEngine, plain: Clustering, options: Options, random: np.random.RandomState
) -> Clustering:
    """The best clustering that the search finds from `plain`, which it never makes worse."""
    if len(plain.centers) == 1 or not plain.inertia:
        return plain
    search = _Search(engine, plain, options)
    _swap_in_bulk(search, random)
    return search.result()


class _Search:
    """The best clustering so far. Every candidate gets here through Lloyd's loop."""

    def __init__(self, engine: LocalEngine, plain: Clustering, options: Options) -> None:
        self.engine, self.options = engine, options
        self.best = replace(plain, labels=plain.labels.copy())
        self.stopped = False
        self._history = list(plain.history or ())
        self._unwatched = replace(
            options, history=False, callback=None, verbose=0, empty="relocate"
        )

    def attempt(self, centers: Array) -> Clustering:
        found = lloyd(self.engine, centers, self._unwatched)
        if found.inertia < self.best.inertia:
            self._keep(found)
        return found

    def _keep(self, found: Clustering) -> None:
        best, options = self.best, self.options
        if options.history or options.callback:
            moved = found.labels != best.labels
            if self.engine.weights is not None:
                moved &= self.engine.weights > 0
            state = Iteration(
                best.n_iter + 1, found.centers.copy(), found.inertia, int(np.count_nonzero(moved))
            )
            if options.history:
                self._history.append(state)
            self.stopped = bool(options.callback and options.callback(state))
        best.labels[:] = found.labels
        self.best = replace(found, labels=best.labels, n_iter=best.n_iter + 1)

    def result(self) -> Clustering:
        return replace(
            self.best,
            stop_reason="callback" if self.stopped else self.best.stop_reason,
            history=tuple(self._history) if self.options.history else None,
        )


def _swap_in_bulk(search: _Search, random: np.random.RandomState) -> None:
    count = max(1, len(search.best.centers) // 8)
    failures = 0
    while failures < 6 * search.options.refine and not search.stopped and search.best.inertia:
        before = search.best.inertia
        found = search.attempt(_swapped(search.engine, search.best.centers, count, random))
        if found.inertia > before * (1 - 1e-4):
            failures += 1
            count = max(1, count // 2)


def _swapped(
    engine: LocalEngine, centers: Array, count: int, random: np.random.RandomState
) -> Array:
    """New centres: up to `count` cheap pairs merged, and as many costly clusters split."""
    engine.assign(centers)
    costs = np.empty(engine.data.rows.n)
    engine.labeller.inertia(costs)
    if engine.weights is not None:
        costs *= engine.weights
    errors, rows = kernels.survey_errors(engine.labels(), costs, random.random_sample(len(centers)))
    weights = engine.sums.tally()[1]
    mergers = kernels.Mergers(engine.labeller.ruler, weights)
    luck = 1 + random.random_sample((2, len(centers)))
    cheapest = iter(np.argsort(mergers.prices * luck[0], kind="stable").tolist())
    costliest = np.argsort(-errors * luck[1], kind="stable")[:count]
    costliest = costliest[errors[costliest] > 0]
    targets = engine.data.rows.take(rows[costliest]).dense()
    swapped, taken = centers.copy(), set(costliest.tolist())
    for split, target in zip(costliest, targets, strict=True):
        freed = next((j for j in cheapest if j not in taken), None)
        if freed is None:
            break
        taken.update((freed, int(mergers.partners[freed])))
        step = _NUDGE * (target - centers[split])
        swapped[freed], swapped[split] = centers[split] + step, centers[split] - step
    return swapped
