"""Random draws."""

from __future__ import annotations

import threading
from typing import Any, TypeAlias, cast

import numpy as np

from .types import Indices

Random: TypeAlias = "np.random.RandomState"


class _Spare(threading.local):
    """Reseeding a RandomState is 50 times cheaper than making one."""

    def __init__(self) -> None:
        self.states: list[np.random.RandomState] = []


_spare = _Spare()


def is_seed(random_state: Any) -> bool:
    return isinstance(random_state, (int, np.integer))


class Turn:
    """Stands in for a RandomState that fits on several threads share, so that they draw in order.

    A fit waits for the turn before its own. Its own ends after so many calls, or with the fit.
    """

    def __init__(self, random: Random, before: Turn | None, calls: int) -> None:
        self._random, self._before, self._calls = random, before, calls
        self._over = threading.Event()

    def __getattr__(self, name: str) -> Any:
        method = getattr(self._random, name)

        def draw(*args: Any, **keywords: Any) -> Any:
            self._wait()
            if self._over.is_set():
                raise RuntimeError("A fit has drawn after its turn.")
            drawn = method(*args, **keywords)
            self._calls -= 1
            if not self._calls:
                self._over.set()
            return drawn

        return draw

    def _wait(self) -> None:
        if self._before:
            self._before._over.wait()

    def end(self) -> None:
        self._wait()
        self._over.set()

    def cancel(self) -> None:
        self._over.set()


class RandomDraws:
    """A context that gives the RandomState which scikit-learn would use for `random_state`."""

    def __init__(self, random_state: Any) -> None:
        self._seed = random_state
        self._borrowed: np.random.RandomState | None = None

    def __enter__(self) -> np.random.RandomState:
        if is_seed(self._seed):
            self._borrowed = _spare.states.pop() if _spare.states else np.random.RandomState()
            self._borrowed.seed(self._seed)
            return self._borrowed
        if isinstance(self._seed, (np.random.RandomState, Turn)):
            return cast("Random", self._seed)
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
