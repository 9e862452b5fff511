"""Groups of neighbouring centres, which share a bound."""

from __future__ import annotations

import numpy as np

from .._data.types import Array, Indices, Labels
from .backend import kernels


def group_centers(centers: Array, groups: int) -> tuple[Labels, Labels]:
    """Neighbouring centres in groups of nearly equal size: their indices, and group starts."""
    with np.errstate(all="ignore"):
        points = centers.astype(np.float32)
        parts = _bisect(points, np.arange(len(centers)), groups)
    starts = np.cumsum([0, *map(len, parts)])
    return np.concatenate(parts).astype(np.int32), starts.astype(np.int32)


def _bisect(points: Array, members: Indices, groups: int) -> list[Indices]:
    if groups == 1:
        return [members]
    # Cut across the main axis, which a few power iterations find. einsum keeps BLAS's threads out.
    centered = points[members]
    centered -= centered.mean(axis=0)
    along = np.einsum("ij,j->i", centered, centered[0])
    for _ in range(2):
        along = np.einsum("ij,j->i", centered, np.einsum("i,ij->j", np.sign(along), centered))
    members = members[np.argsort(along)]
    cut = len(members) * (groups // 2) // groups
    if len(members) >= 16 * groups:
        strip = kernels.CONSTANTS["strip"]
        cut = (cut + strip // 2) // strip * strip
    return _bisect(points, members[:cut], groups // 2) + _bisect(
        points, members[cut:], groups - groups // 2
    )
