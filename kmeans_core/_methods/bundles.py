"""Copies of a row, shared out as a few heavy rows.

Copies that several clusters share tie between them all, so each round of the transport would
measure every copy against each of those clusters. A bundle is measured once, and moves at once.
"""

from __future__ import annotations

import numpy as np

from .._core.backend import kernels
from .._data.limits import Limits
from .._data.types import Labels
from .whole_rows import Part

# These decide between equally cheap labels, so they stand here and not with the tuning.
_PER_CLUSTER = 8  # bundles, at least; a heavier one would need more centres than a round lists
_LEAST_COPIES = 1 / 8  # of the rows looked at
_LOOKED_AT = 4096


class Bundles:
    """`rows` has the first row of each bundle, and `units` its weight."""

    def __init__(self, rows: kernels.Rows, limits: Limits) -> None:
        self._row_units = limits.units
        most = limits.total // (_PER_CLUSTER * len(limits.least))
        self._bundle_of, self.rows, self.units = kernels.bundle_copies(rows, limits.units, most)

    def unpack(self, network: kernels.Network) -> tuple[Labels, list[Part]]:
        """The labels and the split rows that a network of the bundles stands for."""
        labels, parts = network.labels[self._bundle_of], sorted(network.split_rows())
        if not parts:
            return labels, []
        bundles, clusters, shares, costs = map(np.array, zip(*parts, strict=True))
        rows = np.flatnonzero(np.isin(self._bundle_of, bundles, kind="table"))
        rows = rows[self._bundle_of[rows].argsort(kind="stable")]
        if self._row_units is None:
            labels[rows] = clusters.repeat(shares)
            return labels, []
        # Lay the rows end to end, and the parts beside them. Each end of either cuts a piece off.
        units = self._row_units[rows]
        row_ends, part_ends = units.cumsum(), shares.cumsum()
        cuts = np.union1d(row_ends[units > 0], part_ends)
        row, part = row_ends.searchsorted(cuts), part_ends.searchsorted(cuts)
        pieces = np.diff(cuts, prepend=0)
        labels[rows[row]] = clusters[part]
        fields, is_split = (rows[row], clusters[part], pieces, costs[part]), pieces < units[row]
        return labels, list(zip(*(field[is_split].tolist() for field in fields), strict=True))


def bundles_of(rows: kernels.Rows, limits: Limits) -> Bundles | None:
    """None where they would spare little."""
    if rows.n < 2 * _PER_CLUSTER * len(limits.least):
        return None
    some = rows.take(np.arange(0, rows.n, rows.n // _LOOKED_AT + 1))
    if len(kernels.bundle_copies(some, None, some.n)[1]) > (1 - _LEAST_COPIES) * some.n:
        return None
    return Bundles(rows, limits)
