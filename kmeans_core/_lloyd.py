"""The one convergence loop."""

from __future__ import annotations

import numpy as np

from ._engine import Engine
from ._options import Options
from ._progress import steps
from ._result import Clustering, Iteration, StopReason, snapshot
from ._types import Array


def lloyd(engine: Engine, centers: Array, options: Options) -> Clustering:
    """Iterate from the C-ordered `centers`, which are moved in place and become the result's."""
    watcher = None
    if options.history or options.callback or options.stop == "objective":
        watcher = _Watcher(engine, options)
    relocate = options.empty == "relocate"
    moved = engine.assign(centers)
    reason = watcher.see(0, centers, moved) if watcher else None
    shift_rule = _ShiftRule(engine, options.tol) if options.stop == "shift" else None
    inertia = None
    n_iter = 0
    for n_iter in steps(
        range(1, 1 if reason else options.max_iter + 1), "Iteration", options.verbose
    ):
        refilled = engine.n_empty and relocate and _refill(engine)
        if moved or refilled or n_iter == 1:
            engine.update(centers, n_iter == 1)
            moved = engine.assign(centers)
            inertia = None
            if shift_rule and engine.shift <= shift_rule.limit:
                inertia = engine.inertia()
                reason = "shift" if shift_rule.holds(centers, inertia) else None
        else:
            reason = "labels"
        if watcher:
            verdict = watcher.see(n_iter, centers, moved)
            reason = verdict if verdict == "callback" else reason or verdict
        if reason in ("shift", "objective") and engine.n_empty and relocate and engine.farthest(1):
            reason = None  # an empty cluster can still be refilled
        if reason:
            break
    if inertia is None:
        inertia = engine.inertia()
    history = tuple(watcher.history) if watcher and options.history else None
    return Clustering(centers, engine.labels(), inertia, n_iter, reason or "max_iter", history)


def _refill(engine: Engine) -> bool:
    """Give each empty cluster one of the farthest rows, but never another cluster's last."""
    sizes = engine.sizes()
    empty = np.flatnonzero(sizes == 0).tolist()
    refilled = 0
    for far in engine.farthest(len(sizes)):
        if refilled < len(empty) and sizes[far.label] > 1:
            engine.move(far.row, empty[refilled])
            sizes[far.label] -= 1
            refilled += 1
    return refilled > 0


class _ShiftRule:
    """scikit-learn's rule: stop when the centres' squared shift is within tol x the variance."""

    def __init__(self, engine: Engine, tol: float) -> None:
        self._engine, self._tol = engine, tol
        self.limit = tol * engine.variance() if tol else 0.0

    def holds(self, centers: Array, inertia: float) -> bool:
        """Whether to stop, now that the shift is within the limit.

        One far value inflates the variance so much that any shift passes. Where the variance is
        over 100 k times that within the clusters, the latter sets the limit instead.
        """
        if self._engine.shift:
            within = self._engine.variance_within(centers, inertia)
            if self._engine.variance() > 100 * len(centers) * within:
                self.limit = self._tol * within
        return self._engine.shift <= self.limit


class _Watcher:
    """All that needs the objective at every iteration."""

    def __init__(self, engine: Engine, options: Options) -> None:
        self._engine, self._options = engine, options
        self._inertia = 0.0
        self.history: list[Iteration] = []

    def see(self, iteration: int, centers: Array, moved: int) -> StopReason | None:
        options = self._options
        before, self._inertia = self._inertia, self._engine.inertia()
        state = snapshot(iteration, centers, self._inertia, moved)
        if options.history:
            self.history.append(state)
        if options.callback and options.callback(state):
            return "callback"
        fall = before - self._inertia
        if options.stop == "objective" and iteration and fall <= options.tol * before:
            return "objective"
        return None
