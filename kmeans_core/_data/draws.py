"""Random draws."""

from __future__ import annotations

import threading
from typing import Any, TypeAlias

import numpy as np

from .types import Indices

Random: TypeAlias = "np.random.RandomState"


class _Spare(threading.local):
    """Reseeding a RandomState is 50 times cheaper than making one."""

    def __init__(self) -> None:
        self.states: list[np.random.RandomState] = []


_spare = _Spare()


class RandomDraws:
    """A context that gives the RandomState which scikit-learn would use for `random_state`."""

    def __init__(self, random_state: Any) -> None:
        self._seed = random_state
        self._borrowed: np.random.RandomState | None = None

    def __enter__(self) -> np.random.RandomState:
        if isinstance(self._seed, (int, np.integer)):
            self._borrowed = _spare.states.pop() if _spare.states else np.random.RandomState()
            self._borrowed.seed(self._seed)
            return self._borrowed
        if isinstance(self._seed, np.random.RandomState):
            return self._seed
        if isinstance(self._seed, np.random.Generator):
            return np.random.RandomState(self._seed.bit_generator)  # which both advance
        return np.random.mtrand._rand

    def __exit__(self, *_: object) -> None:
        if self._borrowed is not None:
            _spare.states.append(self._borrowed)


def draw_ranks(n: int, size: int, random: np.random.RandomState) -> Indices:
    """Distinct numbers below n, in order."""
    # A Generator draws in time that follows the sample; RandomState would shuffle every row.
    generator = np.random.default_rng(random.randint(2**32, dtype=np.uint32))
    return np.sort(generator.choice(n, size, replace=False)).astype(np.intp)
