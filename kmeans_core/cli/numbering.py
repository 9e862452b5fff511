"""Numbering the clusters from the largest down."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

import kmeans_core

from .._core.results import Clustering
from .._data.options import Limiting
from .._data.types import Array, Doubles

_ROUNDS = 4


def by_size(
    X: Array, fit: Clustering, weights: Doubles | None, n_fixed: int, options: Limiting
) -> Clustering:
    """The first `n_fixed` keep their numbers. Of equal clusters, that with the first row leads."""
    k = len(fit.centers)
    for _ in range(_ROUNDS):
        sizes, firsts = np.bincount(fit.labels, weights, k), np.full(k, len(X))
        np.minimum.at(firsts, fit.labels, np.arange(len(X)))
        order = np.r_[:n_fixed, n_fixed + np.lexsort((firsts[n_fixed:], -sizes[n_fixed:]))]
        if (order == np.arange(k)).all():
            break
        centers = fit.centers[order]
        if options.limits:
            labels = np.argsort(order).astype(np.int32)[fit.labels]
        else:  # A row midway between two centres goes to the lower number, as it will in predict.
            labels = kmeans_core.assign(
                X, centers, metric=options.metric, p=options.p, n_threads=options.n_threads
            )
        steps = fit.history and tuple(s._replace(centers=s.centers[order]) for s in fit.history)
        fit = replace(fit, centers=centers, labels=labels, history=steps)
    return fit
