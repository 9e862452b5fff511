"""Centres from the top down: the clusters whose cut gains most are cut, a level at a time."""

from __future__ import annotations

import numpy as np

from .._core.backend import kernels
from .._core.data import Data
from .._data.types import Array


def tree_centers(data: Data, k: int, team: kernels.Team) -> Array:
    """k centres; the last are the first row if the rows run out. It draws nothing."""
    weights, labels = data.training_weights(), np.zeros(data.n, np.int32)
    sums = kernels.Sums(data.rows, weights, k, team)
    sums.follow(labels)
    centers = np.repeat(data.rows.take(np.zeros(1, np.intp)).dense(), k, axis=0)
    sums.write_means(centers)
    exact = kernels.ExactCosts(data.rows, 2, team)
    sides, gains = np.zeros(data.n, np.int32), np.zeros(k)
    new, count = np.zeros(1, np.intp), 1
    while count < k:
        exact.set_centers(centers[:count], as_given=True)
        gains[new] = kernels.bisect(exact, labels, weights, new, sides)[1]
        ranks = np.argsort(-gains[:count], kind="stable")
        # A cut far below the leaders waits, since their halves may gain more.
        cut = ranks[: max(1, (k - count + 1) // 2 if k - count > k // 16 else k - count)]
        cut = cut[gains[cut] > gains[ranks[count // 10]] / 2]
        if not len(cut):
            break
        twins = np.arange(count)
        twins[cut] = np.arange(count, count + len(cut))
        np.copyto(labels, twins[labels], "unsafe", where=sides == 1)
        # Exact means: beside a fill value, the halves that a cut reports have lost the other rows.
        sums.follow(labels)
        sums.write_means(centers)
        new, count = np.concatenate((cut, twins[cut])), count + len(cut)
    return centers.astype(data.dtype)
