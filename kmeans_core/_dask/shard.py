"""One chunk on its worker, and the questions that it answers.

To Dask a Shard is a constant and each question is a pure task: a question brings all that its
answer depends on. Bounds and sums are only a cache, which is left behind when a shard is spilled
or moved, and rebuilt when it is missing or stale. So Dask may retry or recompute anything.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from dask.sizeof import sizeof

from .._core.data import Data
from .._core.engine import FarRow, LocalEngine
from .._core.predict import label_rows
from .._data.arrays import non_finite
from .._data.types import Array, Doubles, Indices
from .._methods.parallel_seeding import Part
from .chunks import Reader


class Step(NamedTuple):
    """All that an engine's labels and sums depend on."""

    number: int
    centers: Array
    moves: tuple[tuple[int, int], ...] = ()  # rows that refill clusters, and those clusters


class Report(NamedTuple):
    """What some rows tell the loop after a step."""

    moved: int
    shift: float
    sizes: Array
    totals: Doubles  # as in src/update/totals.pxi


def add_reports(reports: Sequence[Report]) -> Report:
    high, low = reports[0].totals
    for report in reports[1:]:
        other, other_low = report.totals
        total = high + other
        kept = total - high  # Knuth's two-sum: the bracket below is exactly what `total` lost
        high, low = total, low + ((high - (total - kept)) + (other - kept)) + other_low
    moved, sizes = sum(r.moved for r in reports), np.sum([r.sizes for r in reports], axis=0)
    return Report(moved, reports[0].shift, sizes, np.stack([high, low]))


class Shard:
    def __init__(self, block: Any, weights: Any, first: int, reader: Reader) -> None:
        self._block, self._weights, self.first, self._reader = block, weights, first, reader
        self._lock = threading.Lock()
        self._engine: LocalEngine | None = None
        self._step: int | None = None
        self._moves_made = 0
        self._seeding: tuple[int, Part] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Shard, (self._block, self._weights, self.first, self._reader)

    def __sizeof__(self) -> int:
        """Dask weighs this when it spills data, or thinks of moving a task away from it."""
        return int(sizeof(self._block) + 32 * self._block.shape[0])

    def answer(self, question: Callable[[Shard], Any]) -> Any:
        """Bad input comes back as a value, so that the first chunk's is the one reported."""
        with self._lock:
            try:
                return question(self)
            except ValueError as error:
                self._engine = self._step = self._seeding = None
                return error.with_traceback(None)

    @cached_property
    def data(self) -> Data:
        return self._reader.read(self._block, self.first, self._weights)

    # The rows

    def weigh(self) -> tuple[float, int]:
        """The heaviest weight, and the number of rows that a fit can learn from."""
        given, training = self.data.weights, self.data.training_weights()
        count = self.data.n if training is None else np.count_nonzero(training)
        return 1.0 if given is None else float(given.max()), int(count)

    def sample(self, ranks: Indices, first: int) -> Shard:
        """A copy of the rows with these ranks among the usable ones."""
        given, training = self.data.weights, self.data.training_weights()
        rows = ranks if training is None else np.flatnonzero(training)[ranks]
        return Shard(
            self.data.source[rows], None if given is None else given[rows], first, self._reader
        )

    def check_finite(self) -> None:
        if error := non_finite(self.data.source, "X", self.data.columns, self.first):
            raise error

    def total_cost(self, centers: Array) -> tuple[float, float]:
        """The objective at these centres, and the heaviest weight."""
        return label_rows(self.data, centers, self._reader.options).inertia(), self.weigh()[0]

    def label_pairs(self, centers: Array, others: Array) -> Array:
        """Which labels by both sets of centres share a row, as label x k + other; k + 1 at most."""
        labels, other_labels = (
            label_rows(self.data, each, self._reader.options).labels for each in (centers, others)
        )
        return np.unique(labels.astype(np.int64) * len(centers) + other_labels)[: len(centers) + 1]

    def seed(self, number: int, question: Callable[[Part], Any]) -> Any:
        """Answer a question of the seeding with this number."""
        if self._seeding is None or self._seeding[0] != number:
            if self._engine is not None:
                self._engine.restart()
                self._step = None
            self._seeding = (
                number,
                Part(self.data, self.data.training_weights(), self._reader.options),
            )
        return question(self._seeding[1])

    # The loop

    def _assign(self, step: Step) -> tuple[LocalEngine, int]:
        if self._engine is None:
            self._engine = LocalEngine(self.data, len(step.centers), self._reader.options)
        self._step = self._seeding = None
        moved = self._engine.assign(step.centers)
        self._step, self._moves_made = step.number, 0
        return self._engine, moved

    def _engine_at(self, step: Step) -> LocalEngine:
        """Labels are exact, so they follow from the centres whatever the engine saw before."""
        engine = self._engine
        if engine is None or self._step != step.number or self._moves_made > len(step.moves):
            engine = self._assign(step)[0]
        for row, cluster in step.moves[self._moves_made :]:
            if 0 <= row - self.first < self.data.n:
                engine.move(row - self.first, cluster)
        self._moves_made = len(step.moves)
        return engine

    def advance(self, last: Step | None, step: Step) -> Report:
        if last is not None:
            self._engine_at(last)
        elif self._engine is not None:
            self._engine.restart()
        moved = self._assign(step)[1]
        return self.report(step)._replace(moved=moved)

    def report(self, step: Step) -> Report:
        engine = self._engine_at(step)
        return Report(0, engine.shift, engine.sizes(), engine.totals())

    def inertia(self, step: Step) -> float:
        return self._engine_at(step).inertia()

    def squares(self, step: Step, mean: Doubles | None) -> float:
        """The weighted squared distances to this one row, or else to the assigned centres."""
        engine = self._engine_at(step)
        if mean is not None:
            return engine.squares(mean)
        return engine.squares(step.centers, engine.labels())

    def farthest(self, step: Step, count: int) -> list[FarRow]:
        return [
            far._replace(row=self.first + far.row) for far in self._engine_at(step).farthest(count)
        ]
