"""A plan, carried out: the team, the screen and the boxes that all passes over some rows share."""

from __future__ import annotations

from typing import cast

import numpy as np

from .._data.options import Measuring
from .._data.types import Labels
from .backend import kernels, thread_count
from .data import Data
from .plan import PRECISIONS, Plan, plan_for, threads_for
from .tuning import TUNING

_TILE = kernels.CONSTANTS["tile"]


def team_for(data: Data, k: int, options: Measuring) -> kernels.Team:
    """Unless the caller has chosen, each thread must have work worth waking for."""
    rows = data.rows
    asked = options.n_threads is not None
    most = rows.n // _TILE if asked else threads_for(rows.n, rows.stored_per_row, k)
    return kernels.Team(min(thread_count(options.n_threads), most) if most > 1 else 1)


class Prepared:
    """`k` need only be typical."""

    def __init__(self, data: Data, k: int, options: Measuring, *, one_pass: bool = False) -> None:
        self.data, self.plan, self._k = data, plan_for(data, k, one_pass), k
        alone = self.plan.most_threads == 1 and options.n_threads is None
        self.team = kernels.Team(1) if alone else team_for(data, k, options)
        self._boxes: kernels.Boxes | None = None
        self.screen = self._make_screen()

    def _make_screen(self) -> kernels.Screen:
        rows, p, name = self.data.rows, self.data.metric.p, self.plan.screen
        if name == "none":
            return kernels.Screen(rows, p, self.team)
        if name == "sparse":
            return kernels.SparseScreen(rows, self.team)
        kind = kernels.ProjectedScreen if self.plan.most_axes else kernels.DenseScreen
        return kind(rows, p, self.team, PRECISIONS[name], self._room(self.plan))

    def project(self) -> None:
        """Called before work that a projection can shorten."""
        if self.plan.most_axes:
            cast("kernels.ProjectedScreen", self.screen).project(self.plan.most_axes, self._k)

    def _room(self, plan: Plan) -> int:
        return plan.code_bytes * (self.data.rows.n + _TILE)

    def boxes(self) -> kernels.Boxes | None:
        if self._boxes is None and self.plan.search == "boxes":
            self._boxes = kernels.Boxes(self.screen)
        return self._boxes

    def release(self) -> None:
        """Give up what was prepared from the rows. The next search prepares it again."""
        self._boxes = None
        self.screen.limit(0)

    def exact(self) -> kernels.ExactCosts:
        return kernels.ExactCosts(self.data.rows, self.data.metric.p, self.team)

    def search(self, exact: kernels.ExactCosts, out: Labels | None = None) -> kernels.Search:
        """A search that lasts while the number of centres does. One pass may write to `out`."""
        self.project()
        if self.plan.search == "bounds":
            if self.plan.screen == "int8" and self.data.d < TUNING.int8_from_columns_with_bounds:
                cast("kernels.DenseScreen", self.screen).at_least(PRECISIONS["int16"])
            return kernels.Bounds(self.screen, exact, self._count_groups)
        labels = np.empty(self.data.n, dtype=np.int32) if out is None else out
        if boxes := self.boxes():
            return kernels.BoxSearch(boxes, exact, labels)
        return kernels.Search(self.screen, exact, labels)

    def _count_groups(self, k: int) -> int:
        plan = self.plan if k == self._k else plan_for(self.data, k)
        if plan.search != "bounds":  # this number of centres would have had boxes
            plan = self.plan._replace(groups=1)
        self.screen.limit(self._room(plan))
        return plan.groups
