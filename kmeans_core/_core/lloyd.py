"""The one convergence loop."""

from __future__ import annotations

from dataclasses import replace

from .._data.options import Options
from .._data.types import Array
from .engine import Engine
from .reporting import steps
from .results import Clustering, Iteration, StopReason, snapshot


def lloyd(engine: Engine, centers: Array, options: Options) -> Clustering:
    """Iterate from the C-ordered `centers`, which are moved in place and become the result's."""
    watcher = None
    if options.history or options.callback or options.stop == "objective":
        watcher = Watcher(options)
    relocate = options.empty == "relocate"
    moved = engine.assign(centers)
    reason = watcher.see(0, centers, engine.inertia(), moved) if watcher else None
    # The limit only falls, so the inertia is needed only once a shift is within it.
    limit = -1.0 if options.stop != "shift" else options.tol and options.tol * engine.variance()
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
            if engine.shift <= limit:
                inertia = engine.inertia()
                if engine.shift:
                    limit = min(limit, tolerated_shift(engine, options.tol, centers, inertia))
                reason = "shift" if engine.shift <= limit else None
        else:
            reason = "labels"
        if watcher:
            verdict = watcher.see(n_iter, centers, engine.inertia(), moved)
            reason = verdict if verdict == "callback" else reason or verdict
        if reason in ("shift", "objective") and engine.n_empty and relocate and engine.farthest(1):
            reason = None  # an empty cluster can still be refilled
        if reason:
            break
    if inertia is None:
        inertia = engine.inertia()
    history = watcher.history if watcher else None
    return Clustering(centers, engine.labels(), inertia, n_iter, reason or "max_iter", history)


def unwatched(options: Options) -> Options:
    """The options for the steps of a search, which the caller does not see."""
    return replace(options, history=False, callback=None, verbose=0, empty="relocate")


def _refill(engine: Engine) -> bool:
    """Give each empty cluster one of the farthest rows, but never another cluster's last."""
    sizes, empty = engine.sizes(), engine.empty()
    refilled = 0
    for far in engine.farthest(len(sizes)):
        if refilled < len(empty) and sizes[far.label] > 1:
            engine.move(far.row, empty[refilled])
            sizes[far.label] -= 1
            refilled += 1
    return refilled > 0


def tolerated_shift(engine: Engine, tol: float, centers: Array, inertia: float) -> float:
    """scikit-learn's rule: the centres' squared shift may be tol x the variance.

    One far value inflates the variance so much that any shift passes. Where the variance is
    over 100 k times that within the clusters, the latter sets the limit instead.
    """
    variance, within = engine.variance(), engine.variance_within(centers, inertia)
    return tol * (within if variance > 100 * len(centers) * within else variance)


class Watcher:
    """All that needs the objective at every iteration."""

    def __init__(self, options: Options) -> None:
        self._options, self._states = options, list[Iteration]()
        self.inertia = 0.0

    @property
    def history(self) -> tuple[Iteration, ...] | None:
        return tuple(self._states) if self._options.history else None

    def see(self, iteration: int, centers: Array, inertia: float, moved: int) -> StopReason | None:
        options, before, self.inertia = self._options, self.inertia, inertia
        state = snapshot(iteration, centers, inertia, moved)
        if options.history:
            self._states.append(state)
        if options.callback and options.callback(state):
            return "callback"
        if options.stop == "objective" and iteration and before - inertia <= options.tol * before:
            return "objective"
        return None
