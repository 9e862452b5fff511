"""What a fit returns."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from .._data.types import Array, Labels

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


@dataclass(frozen=True, eq=False)
class Clustering:
    """Centres, each row's nearest centre (within any size limits), and the cost of those labels."""

    centers: Array
    labels: Labels
    inertia: float
    n_iter: int
    stop_reason: StopReason
    history: tuple[Iteration, ...] | None = field(default=None, repr=False)
