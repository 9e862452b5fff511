"""Changing the number of centres, for choose_k and ISODATA."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from .._core.backend import kernels
from .._core.data import Data
from .._core.engine import LocalEngine
from .._core.lloyd import lloyd, unwatched
from .._core.results import Clustering
from .._data.options import Options
from .._data.types import Array, Doubles

# Each k starts from the last, so what these iterations leave undone is carried on by the next k.
_ITERATIONS = 8
# A cluster's cut is worked out again once its weight has changed by this share.
_STALE = 0.05


def _brief(options: Options) -> Options:
    return replace(unwatched(options), max_iter=_ITERATIONS, tol=0, stop="shift")


def merged(engine: LocalEngine, centers: Array, weights: Doubles, a: int, b: int) -> Array:
    """One centre for clusters a and b."""
    share = weights[b] / (weights[a] + weights[b]) if weights[b] else 0
    mean: Array = (1 - share) * centers[a] + share * centers[b]
    return mean if engine.metric.is_center(mean) else centers[a]


def grow(engine: LocalEngine, options: Options, start: Array | None = None) -> Iterator[Clustering]:
    """Clusterings for k = 1, 2, 3, ..., each from the last by cutting the cluster that gains most.

    It makes no random draw, and ends when no cluster holds two different rows. The next step
    overwrites a clustering's labels. With `start`, the first is that of those centres.
    """
    options = _brief(options)
    first = 0 if engine.weights is None else engine.weights.argmax()
    centers = engine.data.as_centers(np.array([first], np.intp)) if start is None else start.copy()
    cuts, gains, weights_at_cut = {}, np.zeros(len(centers)), np.zeros(len(centers))
    while True:
        yield lloyd(engine, centers, options)
        weights = engine.cluster_weights()
        stale = np.flatnonzero((abs(weights - weights_at_cut) > _STALE * weights) | (gains == 0))
        halves, gains[stale] = engine.bisect(stale)
        weights_at_cut[stale] = weights[stale]
        for j, pair in zip(stale.tolist(), halves, strict=True):
            cuts[j] = pair.astype(centers.dtype)
        best = int(gains.argmax())
        if not gains[best] > 0:
            if len(centers) == 1 and _is_too_small(engine.data):
                raise kernels.VanishingError
            return
        centers = np.concatenate((centers, cuts[best][1:]))
        centers[best], gains[best] = cuts[best][0], 0
        gains, weights_at_cut = np.append(gains, 0), np.append(weights_at_cut, 0)


def _is_too_small(data: Data) -> bool:
    """Whether the values differ by so little that the gain of every cut underflows."""
    if data.metric.unit_rows or data.source.dtype != np.float64:
        return False
    return 0 < float(data.source.max()) - float(data.source.min()) < 1e-150


def shrink(engine: LocalEngine, centers: Array, options: Options) -> Iterator[Clustering]:
    """As `grow`, but from these centres downwards, by merging the pair that costs least."""
    options, centers = _brief(options), centers.copy()
    while True:
        yield lloyd(engine, centers, options)
        if len(centers) == 1:
            return
        weights = engine.cluster_weights()
        partners, prices = engine.mergers(centers, weights)
        a = int(prices.argmin())
        b = int(partners[a])
        centers = centers.copy()
        centers[b] = merged(engine, centers, weights, b, a)
        centers = np.delete(centers, a, axis=0)
