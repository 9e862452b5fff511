"""After a method that sees only some pairs: label all the rows, and find what it has missed."""

from __future__ import annotations

import math

import numpy as np

from .._core.data import Data
from .._core.predict import label_rows
from .._core.reporting import warn
from .._data.options import Options
from .._data.types import Array, Indices


class FinalPass:
    """One pass over all the rows. Those without weight are in no cluster's count, and cost 0."""

    def __init__(self, data: Data, centers: Array, options: Options) -> None:
        assignment, self._weights = label_rows(data, centers, options), data.training_weights()
        self.centers, self.costs = centers, np.empty(data.n)
        self.labels, self.inertia = assignment.labels, assignment.inertia(self.costs)
        self.counts = np.bincount(self.labels, self._weights, len(centers)).astype(np.float64)
        self.empty = np.flatnonzero(self.counts == 0)
        if self._weights is not None:
            self.costs[self._weights == 0] = 0

    def ruled_by_rare_rows(self, times: float, share: float) -> bool:
        """Whether rows at over so many times the mean cost hold this share of it."""
        far = np.flatnonzero(self.costs > times * (self.inertia / self.counts.sum()))
        costs = self.costs[far] if self._weights is None else self.costs[far] * self._weights[far]
        return bool(costs.sum() > share * self.inertia)

    def rare_rows(self, size: int) -> Indices:
        """The rows that a sample of this size would miss: the costliest, and small clusters."""
        total, cut = self.counts.sum(), max(len(self.costs) - size, 0)
        limit = min(100 * (self.inertia / total), np.partition(self.costs, cut)[cut])
        rare = (self.costs > limit) | (self.counts < 4 * total / size)[self.labels]
        return np.flatnonzero(rare if self._weights is None else rare & (self._weights > 0))

    def farthest_rows(self) -> Indices:
        """Each cluster's farthest row off its centre, farthest first. No two are equal."""
        peaks = np.full(len(self.centers), math.ulp(0))
        np.maximum.at(peaks, self.labels, self.costs)
        rows = np.flatnonzero(self.costs == peaks[self.labels])
        rows = rows[np.unique(self.labels[rows], return_index=True)[1]]
        return rows[np.argsort(-self.costs[rows], kind="stable")]


def use_every_cluster(data: Data, final: FinalPass, options: Options) -> FinalPass:
    """Put idle centres on rows. A centre on a row keeps it, so this takes at most k rounds."""
    while len(final.empty) and len(rows := final.farthest_rows()[: len(final.empty)]):
        centers = final.centers.copy()
        centers[final.empty[: len(rows)]] = data.rows.take(rows).dense()
        after = FinalPass(data, centers, options)
        if len(after.empty) >= len(final.empty) and after.inertia >= final.inertia:
            break  # unit rows that differ from their centres only by rounding
        final = after
    if len(final.empty):
        warn_of_empty(len(final.centers), len(final.empty))
    return final


def warn_of_empty(k: int, n_empty: int, cause: str = "") -> None:
    found = k - n_empty
    cause = cause or f"Due to duplicate points, X has only {found} distinct rows with weight."
    warn(f"Number of distinct clusters ({found}) found smaller than n_clusters ({k}). {cause}")
