"""Every option of a fit: its default, its rule and its meaning, stated once."""

from __future__ import annotations

import math
import sys
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from typing import Any, NamedTuple

import numpy as np

from ._result import Iteration

MOST_CLUSTERS = 2**24
MOST_THREADS = 1024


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
            too_large = isinstance(value, int) and not _is_real(value)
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
    return Rule(
        f"an integer {wanted}",
        lambda v: isinstance(v, (int, np.integer)) and _is_real(v) and least <= v <= most,
    )


def _is_real(value: Any) -> bool:
    """Python's integers have no limit, but arithmetic with floats needs one."""
    if isinstance(value, int):
        return abs(value) <= sys.float_info.max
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
AMOUNT = Rule("a number of at least 0", lambda v: _is_real(v) and v >= 0)
NON_NEGATIVE = Rule("a finite number of at least 0", lambda v: AMOUNT.holds(v) and math.isfinite(v))
N_CLUSTERS = integer(1, MOST_CLUSTERS)
_SEED = integer(0, 2**32 - 1)
NAMED_INITS = one_of("k-means++", "k-means||", "random")
_INIT = Rule(
    f"{NAMED_INITS.wanted}, an array of centres or a callable",
    lambda v: (
        NAMED_INITS.holds(v)
        if isinstance(v, str)
        else callable(v) or hasattr(v, "__len__") or hasattr(v, "__array__")
    ),
)
_POWER = Rule(
    "a number of at least 1 (below 1 it is no distance, and a centre has no convex minimum)",
    lambda v: _is_real(v) and v >= 1,
)
_RANDOM_STATE = Rule(
    f"{_SEED.wanted}, a numpy.random.RandomState or Generator, or None",
    lambda v: _SEED.holds(v) or v is None or is_generator(v),
)
_POWER_OF = {"euclidean": 2.0, "manhattan": 1.0, "cosine": 2.0}


def _option(default: Any, rule: Rule | tuple[str, ...], meaning: str) -> Any:
    if isinstance(rule, Rule):
        return field(default=default, metadata={"rule": rule, "help": meaning})
    return field(
        default=default, metadata={"rule": one_of(*rule), "help": meaning, "choices": rule}
    )


@dataclass(slots=True)
class Options:
    """Build it with `parse`, which checks the values."""

    init: Any = _option(
        "k-means++", _INIT, "How to start: k-means++, k-means||, random rows, or given centres."
    )
    n_init: int | str = _option(
        "auto",
        integer(1).or_else("auto"),
        "Starts to try; the best is kept. auto is 10 for random or a callable, else 1.",
    )
    max_iter: int = _option(300, integer(1), "The most iterations in one start.")
    tol: float = _option(1e-4, NON_NEGATIVE, "The change that is small enough to stop at.")
    verbose: int = _option(0, LEVEL, "Show progress on standard error.")
    random_state: Any = _option(None, _RANDOM_STATE, "The seed of the random draws.")
    copy_x: bool = _option(True, FLAG, "Accepted and unused: the input is never changed.")
    algorithm: str = _option(
        "lloyd", ("lloyd", "elkan"), "Accepted and unused: both give the same answer."
    )
    metric: str = _option(
        "euclidean", ("euclidean", "manhattan", "minkowski", "cosine"), "The distance."
    )
    p: float | None = _option(
        None, _POWER.or_else(None), "The power of the minkowski metric, from 1 to inf; 2 if unset."
    )
    stop: str = _option(
        "shift",
        ("shift", "objective"),
        "What tol applies to: the centres' squared shift over the variance of the data, or the "
        "relative fall of the objective. Stable labels always stop a fit.",
    )
    empty: str = _option(
        "relocate",
        ("relocate", "keep"),
        "Relocate an empty cluster to the farthest row, or keep its centre.",
    )
    refine: bool | int = _option(
        False, LEVEL, "Search on for a better optimum; an integer buys that many times the effort."
    )
    max_samples: int | None = _option(
        None,
        integer(1).or_else(None),
        "Train on a random sample of this many rows, and then label every row exactly.",
    )
    history: bool = _option(False, FLAG, "Keep each iteration's centres, inertia and moves.")
    callback: Callable[[Iteration], object] | None = _option(
        None,
        Rule("a callable", callable).or_else(None),
        "Called with the start and each iteration; a true result stops the fit.",
    )
    n_threads: int | None = _option(
        None,
        integer(1, MOST_THREADS).or_else(None),
        "Threads to use. If unset: what affinity, the CPU quota, OMP_NUM_THREADS and "
        "threadpoolctl allow.",
    )

    @classmethod
    def parse(cls, given: Mapping[str, Any]) -> Options:
        options = cls()
        for name, value in given.items():
            if name not in _RULES:
                raise ParameterError(
                    f"Unknown option {name}={value!r}. Known: {', '.join(_RULES)}."
                )
            if value is not getattr(options, name):
                setattr(options, name, _RULES[name].check(name, value))
        if options.p is not None and options.p != options.power:
            raise ParameterError(f"p={options.p} needs metric='minkowski', not {options.metric!r}.")
        return options

    @property
    def power(self) -> float:
        """The power of the distance that the objective sums. Cosine is Euclidean on unit rows."""
        return _POWER_OF.get(self.metric) or float(self.p or 2)


_RULES: dict[str, Rule] = {option.name: option.metadata["rule"] for option in fields(Options)}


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
