"""What a parameter may be, in words and as a test."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

MOST_CLUSTERS = 2**24
_LARGEST = sys.float_info.max


class ParameterError(ValueError, TypeError):
    """A bad argument. Like scikit-learn's, it is both a ValueError and a TypeError."""


def plain(value: Any) -> Any:
    """Python's number for NumPy's, whose arithmetic would overflow in its own small dtype."""
    if isinstance(value, np.generic):
        return float(value) if isinstance(value, np.floating) else value.item()
    return value


class Rule(NamedTuple):
    wanted: str
    holds: Callable[[Any], object]

    def check(self, name: str, value: Any) -> Any:
        """The value to compute with."""
        if not self.holds(value):
            too_large = isinstance(value, int) and not is_real(value)
            got = "an integer too large for a float" if too_large else repr(value)
            raise ParameterError(f"The {name!r} parameter must be {self.wanted}. Got {got}.")
        return plain(value)

    def or_else(self, other: str | None) -> Rule:
        return Rule(
            f"{self.wanted}, or {other!r}",
            lambda v: (isinstance(v, type(other)) and v == other) or self.holds(v),
        )


def integer(least: int, most: float = math.inf) -> Rule:
    wanted = f"of at least {least}" if most == math.inf else f"from {least} to {most}"
    limit = min(most, _LARGEST)
    return Rule(
        f"an integer {wanted}",
        lambda v: isinstance(v, (int, np.integer)) and least <= v <= limit,
    )


def is_real(value: Any) -> bool:
    """Python's integers have no limit, but arithmetic with floats needs one."""
    if isinstance(value, int):
        return abs(value) <= _LARGEST
    return isinstance(value, (float, np.floating, np.integer))


def is_generator(value: Any) -> bool:
    return value is np.random or isinstance(value, (np.random.RandomState, np.random.Generator))


def one_of(*choices: str) -> Rule:
    return Rule(
        f"one of {', '.join(map(repr, choices))}", lambda v: isinstance(v, str) and v in choices
    )


COUNT = integer(0)
FLAG = Rule("True or False", lambda v: isinstance(v, (bool, np.bool_)))
LEVEL = Rule("True, False or an integer of at least 0", lambda v: FLAG.holds(v) or COUNT.holds(v))
AMOUNT = Rule("a number of at least 0", lambda v: is_real(v) and v >= 0)
NON_NEGATIVE = Rule("a finite number of at least 0", lambda v: AMOUNT.holds(v) and math.isfinite(v))
N_CLUSTERS = integer(1, MOST_CLUSTERS)
