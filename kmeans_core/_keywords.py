"""The options as a type checker needs them for `**options`. A test holds them to the originals."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Literal, TypedDict

from ._core.results import Iteration
from ._data.options import Algorithm, EmptyRule, Init, MetricName, Sizes, StopRule
from ._data.types import Table


class MeasuringKeywords(TypedDict, total=False):
    metric: MetricName
    p: float | None
    n_threads: int | None


class LimitingKeywords(MeasuringKeywords, total=False):
    size_min: Sizes | None
    size_max: Sizes | None
    balanced: bool


class FittingKeywords(LimitingKeywords, total=False):
    init: Init
    n_init: int | Literal["auto"]
    max_iter: int
    tol: float
    verbose: int
    random_state: Any
    stop: StopRule
    empty: EmptyRule
    refine: bool | int
    max_samples: int | None
    history: bool
    callback: Callable[[Iteration], object] | None
    fixed: Table | None
    copy_x: bool
    algorithm: Algorithm
