"""From rows of any width, and any number of them, to points that can be drawn."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

_BLOCK_VALUES = 2**22
_GRID = 250


@dataclass(frozen=True)
class View:
    """A map from rows to one or two coordinates, and those coordinates' names."""

    names: list[str]
    origin: Floats | float = 0.0
    directions: Floats | None = None

    def __call__(self, X: Any) -> Floats:
        if self.directions is None:
            return _dense(X)
        step = 1 + _BLOCK_VALUES // X.shape[1]  # X may be sparse, or larger than memory.
        blocks = (_dense(X[start : start + step]) for start in range(0, X.shape[0], step))
        return np.concatenate([(block - self.origin) @ self.directions for block in blocks])


def view_of(X: Any, names: list[str], scale: Floats | float) -> View:
    """The columns themselves, or above two the principal components of a sample of X / scale."""
    n_rows, n_columns = X.shape
    if n_columns <= 2:
        return View(names)
    random = np.random.default_rng(0)
    size = min(n_rows, max(500, _BLOCK_VALUES // n_columns), 100_000)
    sample = _dense(X[np.sort(random.choice(n_rows, size, replace=False))])
    origin = sample.mean(0)
    sample = (sample - origin) / scale
    # Subspace iteration, since a full decomposition of thousands of columns takes minutes.
    basis = random.normal(size=(n_columns, min(n_columns, 16)))
    for _ in range(6):
        basis = np.linalg.qr(sample.T @ (sample @ basis)).Q
    inside = sample @ basis
    variances, turns = np.linalg.eigh(inside.T @ inside)
    directions = basis @ turns[:, :-3:-1]
    directions *= np.sign(directions[abs(directions).argmax(0), [0, 1]])
    shares = abs(variances[:-3:-1]) / (np.square(sample).sum() or 1)
    return View(
        [f"principal component {i} ({share:.0%} of variance)" for i, share in enumerate(shares, 1)],
        origin,
        (directions.T / scale).T,
    )


def visible_rows(points: Floats) -> NDArray[np.intp]:
    """Rows to draw, shuffled so that no cluster always lies on top.

    Of many rows, one in each cell of a fine grid is kept. Unlike a sample, that loses no outlier.
    """
    order = np.random.default_rng(0).permutation(len(points))
    if len(points) <= 20_000:
        return order
    x, y = (((v - v.min()) / (np.ptp(v) or 1) * (_GRID - 1)).astype(np.intp) for v in points.T)
    owner = np.full(_GRID**2, -1)
    owner[(x * _GRID + y)[order]] = np.arange(len(order))
    return np.asarray(order[np.sort(owner[owner >= 0])])


def _dense(rows: Any) -> Floats:
    return np.asarray(rows.toarray() if hasattr(rows, "toarray") else rows, dtype=np.float64)
