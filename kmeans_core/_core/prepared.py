"""A plan, carried out: the team, the screen and the boxes that all passes over some rows share."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from .._data.options import Measuring
from .._data.types import Array, Labels
from .backend import kernels, thread_count
from .center_groups import group_centers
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
        self.data, self.plan = data, plan_for(data, k, one_pass)
        self.team = team_for(data, k, options)
        self.screen = self._make_screen()

    def _make_screen(self) -> kernels.Screen:
        rows, p, name = self.data.rows, self.data.metric.p, self.plan.screen
        if name == "none":
            return kernels.Screen(rows, p, self.team)
        if name == "sparse":
            return kernels.SparseScreen(rows, self.team)
        return kernels.DenseScreen(rows, p, self.team, PRECISIONS[name], self._room(self.plan))

    def _room(self, plan: Plan) -> int:
        return plan.code_bytes * (self.data.n + _TILE)

    @cached_property
    def boxes(self) -> kernels.Boxes | None:
        return kernels.Boxes(self.screen) if self.plan.search == "boxes" else None

    def release(self) -> None:
        """Give up what was prepared from the rows. The next search prepares it again."""
        vars(self).pop("boxes", None)
        self.screen.limit(0)

    def exact(self) -> kernels.ExactCosts:
        return kernels.ExactCosts(self.data.rows, self.data.metric.p, self.team)

    def search(self, exact: kernels.ExactCosts, out: Labels | None = None) -> kernels.Search:
        """A search that lasts while the number of centres does. One pass may write to `out`."""
        if self.plan.search == "bounds":
            narrow = self.data.d < TUNING.int8_from_columns_with_bounds
            if narrow and isinstance(self.screen, kernels.DenseScreen):
                self.screen.at_least(PRECISIONS["int16"])
            return kernels.Bounds(self.screen, exact, self._group)
        labels = np.empty(self.data.n, dtype=np.int32) if out is None else out
        if self.boxes is not None:
            return kernels.BoxSearch(self.boxes, exact, labels)
        return kernels.Search(self.screen, exact, labels)

    def _group(self, centers: Array) -> tuple[Labels, Labels] | None:
        plan = plan_for(self.data, len(centers))
        if plan.search != "bounds":  # this number of centres would have had boxes
            plan = self.plan._replace(groups=1)
        self.screen.limit(self._room(plan))
        return group_centers(centers, plan.groups) if plan.groups > 1 else None
