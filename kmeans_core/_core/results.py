"""What a fit returns."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from .._data.types import Array, Doubles, Labels

StopReason = Literal["labels", "shift", "objective", "max_iter", "callback", "optimal"]


class Iteration(NamedTuple):
    """The state after an iteration; iteration 0 is the start.

    `n_moved` counts the rows of positive weight that these centres gave a new label.
    """

    iteration: int
    centers: Array
    inertia: float
    n_moved: int


def snapshot(iteration: int, centers: Array, inertia: float, n_moved: int) -> Iteration:
    """With a read-only copy of the centres, since the callback and the history share it."""
    frozen = centers.copy()
    frozen.flags.writeable = False
    return Iteration(iteration, frozen, inertia, n_moved)


@dataclass(frozen=True, eq=False, repr=False)
class Clustering:
    """Centres, each row's nearest centre (within any size limits), and the cost of those labels."""

    centers: Array
    labels: Labels
    inertia: float
    n_iter: int
    stop_reason: StopReason
    history: tuple[Iteration, ...] | None = None

    def __repr__(self) -> str:
        k, d = self.centers.shape
        facts = f"{k:,} x {d:,} centers"
        if isinstance(self.labels, np.ndarray):  # Dask's would have to be computed.
            sizes = np.bincount(self.labels, minlength=k).tolist()
            shown = sizes if k <= 10 else f"{min(sizes):,} to {max(sizes):,}"
            facts += f", {len(self.labels):,} labels, sizes {shown}"
        return (
            f"Clustering({facts}, inertia={self.inertia:.7g}, n_iter={self.n_iter}, "
            f"stop_reason={self.stop_reason!r})"
        )


@dataclass(frozen=True, eq=False)
class Clusterings:
    """The fits of many problems. Each field has one entry for each problem."""

    centers: Array
    labels: Labels | list[Labels]
    inertia: Doubles
    n_iter: Array
