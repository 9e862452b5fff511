"""Every option: its type, default, rule and meaning, stated once.

The estimators inherit these groups as their parameters, and the command makes flags of them.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import cache
from typing import Any, Literal, TypeAlias, TypeVar, get_args

import numpy as np

from .metrics import metric_of
from .rules import (
    AMOUNT,
    FLAG,
    LEVEL,
    NON_NEGATIVE,
    ParameterError,
    Rule,
    integer,
    is_generator,
    is_real,
    one_of,
)
from .types import Array, Table

MOST_THREADS = 1024

MetricName: TypeAlias = Literal["euclidean", "manhattan", "minkowski", "cosine"]
InitName: TypeAlias = Literal["k-means++", "k-means||", "random"]
Init: TypeAlias = InitName | Table | Callable[..., Any]
Sizes: TypeAlias = float | Sequence[float] | Array
StopRule: TypeAlias = Literal["shift", "objective"]
EmptyRule: TypeAlias = Literal["relocate", "keep"]
Algorithm: TypeAlias = Literal["lloyd", "elkan", "hierarchical"]

_SEED = integer(0, 2**32 - 1)
NAMED_INITS = one_of(*get_args(InitName))
_CENTERS = Rule(
    "an array of centres",
    lambda v: not isinstance(v, str) and (hasattr(v, "__len__") or hasattr(v, "__array__")),
)
_INIT = Rule(
    f"{NAMED_INITS.wanted}, an array of centres or a callable",
    lambda v: NAMED_INITS.holds(v) or callable(v) or _CENTERS.holds(v),
)
_SIZES = Rule(
    f"{AMOUNT.wanted} or a list of one for each cluster",
    lambda v: (sizes := np.asarray(v, dtype=object)).ndim <= 1 and all(map(_is_size, sizes.flat)),
)
_POWER = Rule(
    "a number of at least 1 (below 1 it is no distance, and a centre has no convex minimum)",
    lambda v: is_real(v) and v >= 1,
)
_RANDOM_STATE = Rule(
    f"{_SEED.wanted}, a numpy.random.RandomState or Generator, or None",
    lambda v: _SEED.holds(v) or v is None or is_generator(v),
)


def _is_size(value: Any) -> bool:
    return bool(AMOUNT.holds(value)) and not FLAG.holds(value)


def option(default: Any, rule: Any, meaning: str) -> Any:
    """`rule` is a Rule, or a Literal of the choices."""
    if isinstance(rule, Rule):
        return field(default=default, metadata={"rule": rule, "help": meaning})
    choices = get_args(rule)
    return field(
        default=default, metadata={"rule": one_of(*choices), "help": meaning, "choices": choices}
    )


@dataclass(kw_only=True, eq=False, repr=False)
class Group:
    """Options that go together. The constructor checks nothing, as scikit-learn requires."""


G = TypeVar("G", bound=Group)


def parse(kind: type[G], given: Mapping[str, Any]) -> G:
    """Checked options."""
    group, known = kind.__new__(kind), kind.__dataclass_fields__  # the class holds the defaults
    for name, value in given.items():
        if name not in known:
            raise ParameterError(f"Unknown option {name}={value!r}. Known: {', '.join(known)}.")
        if value is not known[name].default:
            setattr(group, name, known[name].metadata["rule"].check(name, value))
    if isinstance(group, Measuring) and group.p is not None:
        metric_of(group.metric, group.p)  # which checks that the two agree
    if isinstance(group, Limiting):
        group.check_pairs()
    return group


def refuse(what: str, names: list[str], why: str) -> None:
    """Raise if any of these options is in use together with `what`."""
    if names:
        raise ParameterError(f"{names[0]} cannot be used with {what}: {why}.")


def options_of(model: Group, kind: type[G]) -> G:
    """Those options of this kind that the model has, checked."""
    kinds: tuple[Any, Any] = type(model), kind
    changed = {
        name: value
        for name, default in _shared_defaults(*kinds)
        if (value := getattr(model, name)) is not default
    }
    return parse(kind, changed)


@cache
def _shared_defaults(model: Any, kind: Any) -> list[tuple[str, Any]]:
    own = model.__dataclass_fields__
    return [(each.name, each.default) for each in fields(kind) if each.init and each.name in own]


@dataclass(kw_only=True, eq=False, repr=False)
class Measuring(Group):
    """What every call takes."""

    metric: MetricName = option("euclidean", MetricName, "The distance.")
    p: float | None = option(
        None, _POWER.or_else(None), "The power of the minkowski metric, from 1 to inf; 2 if unset."
    )
    n_threads: int | None = option(
        None,
        integer(1, MOST_THREADS).or_else(None),
        "Threads to use. If unset: what affinity, the CPU quota, OMP_NUM_THREADS and "
        "threadpoolctl allow.",
    )


@dataclass(kw_only=True, eq=False, repr=False)
class Limiting(Measuring):
    """What `assign` takes."""

    size_min: Sizes | None = option(
        None,
        _SIZES.or_else(None),
        "The fewest rows in a cluster, or its least weight where there are weights.",
    )
    size_max: Sizes | None = option(
        None,
        _SIZES.or_else(None),
        "The most rows in a cluster, or its most weight where there are weights.",
    )
    balanced: bool = option(False, FLAG, "Make the clusters as equal in size as can be.")

    @property
    def limits(self) -> list[str]:
        """The names of the limits that are set."""
        names = ["size_min"] if self.size_min is not None else []
        if self.size_max is not None:
            names.append("size_max")
        return [*names, "balanced"] if self.balanced else names

    def check_pairs(self) -> None:
        if self.balanced:
            refuse("balanced", self.limits[:-1], "that sets both limits itself")
        if self.p == np.inf:
            refuse("p=inf", self.limits, "limits need an objective that is a sum over the rows")


@dataclass(kw_only=True, eq=False, repr=False)
class Iterating(Measuring):
    """What every estimator takes."""

    init: Init = option(
        "k-means++", _INIT, "How to start: k-means++, k-means||, random rows, or given centres."
    )
    max_iter: int = option(300, integer(1), "The most iterations in one start.")
    tol: float = option(1e-4, NON_NEGATIVE, "The change that is small enough to stop at.")
    verbose: int = option(0, LEVEL, "Show progress on standard error.")
    random_state: Any = option(None, _RANDOM_STATE, "The seed of the random draws.")


@dataclass(kw_only=True, eq=False, repr=False)
class Fitting(Iterating):
    """What the fits of a given number of clusters take."""

    n_init: int | Literal["auto"] = option(
        "auto",
        integer(1).or_else("auto"),
        "Starts to try; the best is kept. auto is 10 for random or a callable, else 1.",
    )
    stop: StopRule = option(
        "shift",
        StopRule,
        "What tol applies to: the centres' squared shift over the variance of the data, or the "
        "relative fall of the objective. Stable labels always stop a fit.",
    )
    empty: EmptyRule = option(
        "relocate",
        EmptyRule,
        "Relocate an empty cluster to the farthest row, or keep its centre.",
    )
    refine: bool | int = option(
        False, LEVEL, "Search on for a better optimum; an integer buys that many times the effort."
    )
    max_samples: int | None = option(
        None,
        integer(1).or_else(None),
        "Train on a random sample of this many rows, and then label every row exactly.",
    )
    history: bool = option(False, FLAG, "Keep each iteration's centres, inertia and moves.")
    callback: Callable[[Any], object] | None = option(
        None,
        Rule("a callable", callable).or_else(None),
        "Called with an Iteration for the start and after each step; a true result stops the fit.",
    )


@dataclass(kw_only=True, eq=False, repr=False)
class FullFitting(Fitting, Limiting):
    """What `kmeans` and `KMeans` take."""

    fixed: Table | None = option(
        None, _CENTERS.or_else(None), "Centres that never move. They are the first clusters."
    )
    copy_x: bool = option(True, FLAG, "Accepted and unused: the input is never changed.")
    algorithm: Algorithm = option(
        "lloyd",
        Algorithm,
        "hierarchical is the quick way to many centres; elkan is lloyd.",
    )

    @property
    def constraints(self) -> list[str]:
        """The names of the limits that are set, and "fixed" if that is."""
        return self.limits + ["fixed"] * (self.fixed is not None)

    def check_pairs(self) -> None:
        super().check_pairs()
        if self.max_samples is not None:
            refuse("max_samples", self.limits, "limits count all the rows")
        if self.algorithm == "hierarchical":
            others = [f"metric={self.metric!r}"] * (not metric_of(self.metric, self.p).has_means)
            refuse(
                "algorithm='hierarchical'", self.constraints + others, "its centres are free means"
            )


@dataclass(kw_only=True, eq=False, repr=False)
class Options(FullFitting):
    """What the library passes around."""

    @property
    def start(self) -> InitName | Literal["function", "centers"]:
        """The kind of `init`."""
        if isinstance(self.init, str):
            return self.init
        return "function" if callable(self.init) else "centers"


def explained(options: type[Group]) -> str:
    """A paragraph for each option, for help()."""
    return "\n".join(
        f"{each.name}={each.default!r}\n    {each.metadata['help']}\n"
        f"    It is {each.metadata['rule'].wanted}."
        for each in fields(options)
        if each.init
    )
