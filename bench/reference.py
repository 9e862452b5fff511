"""Plain NumPy arithmetic that owes nothing to a contestant: starting centres and inertia."""

from collections.abc import Iterator

import numpy as np

from bench.data import Array

BLOCK_VALUES = 2**19


def _blocks(n: int, width: int) -> Iterator[slice]:
    step = max(256, BLOCK_VALUES // width)
    return (slice(start, start + step) for start in range(0, n, step))


def nearest(X: Array, centers: Array) -> Array:
    """Labels by the expanded formula in float64, which is close enough to price the centres."""
    centers = centers.astype(np.float64)
    half_norms = 0.5 * np.square(centers).sum(axis=1)
    blocks = _blocks(len(X), max(centers.shape))
    return np.concatenate([(half_norms - X[rows] @ centers.T).argmin(axis=1) for rows in blocks])


def inertia(X: Array, centers: Array, labels: Array | None = None) -> float:
    """The cost in float64 of the labels, or of the nearest centres where there are none."""
    centers = centers.astype(np.float64)
    if labels is None:
        labels = nearest(X, centers)
    differences = (X[rows] - centers[labels[rows]] for rows in _blocks(*X.shape))
    return sum(float(np.vdot(block, block)) for block in differences)


def random_rows(X: Array, count: int) -> Array:
    """Rows at distinct indices, the same in every run, as float32 or wider."""
    indices = np.random.default_rng(0).choice(len(X), count, replace=False)
    return X[indices].astype(np.promote_types(X.dtype, np.float32))


def trained_centers(X: Array, k: int) -> Array:
    """Centres after three Lloyd iterations on a sample."""
    sample = random_rows(X, min(len(X), max(10_000, 2 * k)))
    centers = sample[:k].copy()
    for _ in range(3):
        labels = nearest(sample, centers)
        for label in np.unique(labels):
            centers[label] = sample[labels == label].mean(axis=0, dtype=np.float64)
    return centers
