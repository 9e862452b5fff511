"""A shift and a scale for each column, between the data's units and a model's."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .arrays import widened
from .types import Array, Doubles


class Scaling(NamedTuple):
    mean: Doubles
    scale: Doubles

    def apply(self, rows: Array) -> Doubles:
        """A float64 copy, in the model's units."""
        with np.errstate(over="ignore"):
            values: Doubles = np.subtract(widened(np.asarray(rows)), self.mean, dtype=np.float64)
            values /= self.scale
        return values

    def undo(self, centers: Array) -> Doubles:
        values: Doubles = centers * self.scale + self.mean
        return values
