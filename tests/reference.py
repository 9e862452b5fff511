"""Plain NumPy k-means in float64, and awkward data to hold the library against it."""

import math
import tracemalloc

import numpy as np
from hypothesis import strategies as st


def costs(X, centers, p=2):
    """Rows x centres of distance ** p, or of the distance for infinite p."""
    X, centers = np.asarray(X, np.float64), np.asarray(centers, np.float64)
    gaps = (np.abs(X - center) for center in centers)
    return np.stack([gap.max(1) if p == np.inf else (gap**p).sum(1) for gap in gaps], axis=1)


def assert_nearest(X, centers, labels, p=2):
    """Labels are nearest, up to the order of a sum; exact ties go to the lowest index."""
    all_costs = costs(X, centers, p)
    assert labels.dtype == np.int32
    chosen = all_costs[np.arange(len(labels)), labels]
    assert (chosen <= all_costs.min(1) * (1 + 1e-14)).all()
    if all((np.asarray(a, np.float64) % 0.25 == 0).all() for a in (X, centers)):
        exact = all_costs.max(1) < 2**45
        if p in (1, 2, np.inf):
            np.testing.assert_array_equal(labels[exact], all_costs.argmin(1)[exact])
    return chosen


def assert_consistent(X, result, weights=None, p=2):
    chosen = assert_nearest(X, result.centers, result.labels, p)
    true_inertia = math.fsum(chosen if weights is None else chosen * weights)
    if p == np.inf:
        true_inertia = (chosen if weights is None else chosen[weights > 0]).max()
    assert math.isclose(result.inertia, true_inertia, rel_tol=1e-11)


def peak_memory(call):
    """In bytes. The kernels allocate through NumPy, so this sees them too."""
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def picker(rng):
    """A function that draws one of its arguments, of whatever type."""
    return lambda *choices: choices[rng.integers(len(choices))]


def blobs(rng, n, d, k, spread=4.0):
    return rng.normal(size=(k, d))[rng.integers(k, size=n)] * spread + rng.normal(size=(n, d))


def _with_fill_value(rng, n, d):
    X = blobs(rng, n, d, 5)
    X[rng.integers(n, size=2), rng.integers(d, size=2)] = 9.96921e36, -1e20
    return X


def _with_many_fill_values(rng, n, d):
    return np.where(rng.random((n, d)) < 0.03, 9.96921e36, rng.normal(size=(n, d)))


SHAPES = {
    "many fill values": _with_many_fill_values,
    "blobs": lambda rng, n, d: blobs(rng, n, d, 7),
    "noise": lambda rng, n, d: rng.normal(size=(n, d)),
    "ties": lambda rng, n, d: rng.integers(3, size=(n, d)).astype(float),
    "duplicates": lambda rng, n, d: rng.normal(size=(9, d))[rng.integers(9, size=n)],
    "far groups": lambda rng, n, d: blobs(rng, n, d, 3, spread=3e6),
    "far from the origin": lambda rng, n, d: blobs(rng, n, d, 4) + 4e6,
    "heavy tails": lambda rng, n, d: rng.lognormal(sigma=4, size=(n, d)),
    "tiny": lambda rng, n, d: blobs(rng, n, d, 4) * 1e-25,
    "huge": lambda rng, n, d: blobs(rng, n, d, 4) * 1e30,
    "uneven columns": lambda rng, n, d: blobs(rng, n, d, 4) * 10.0 ** rng.integers(-6, 6, d),
    "fill value": _with_fill_value,
}
LAYOUTS = {
    "C": lambda X: X,
    "F": np.asfortranarray,
    "reversed": lambda X: X[::-1],
    "stepped": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "inner columns": lambda X: np.hstack([X, X])[:, : X.shape[1]],
}


@st.composite
def problems(draw, most_rows=2500, widths=(1, 2, 3, 4, 5, 8, 9, 17, 33, 70), most_clusters=120):
    """(X, k, weights), in sizes that fill no tile."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    n = draw(st.one_of(st.integers(1, 70), st.integers(most_rows // 3, most_rows)))
    d = draw(st.sampled_from(widths))
    k = draw(st.integers(1, min(n, most_clusters)))
    dtype = np.dtype(draw(st.sampled_from("dfdfeBbi")))
    if dtype.itemsize < 4 or dtype.kind == "i":
        X = SHAPES[draw(st.sampled_from(["blobs", "ties", "duplicates"]))](rng, n, d)
        X = np.clip(X * 9, -128, 127) + (128 if dtype.kind == "u" else 0)
    else:
        X = SHAPES[draw(st.sampled_from(sorted(SHAPES)))](rng, n, d)
    X = LAYOUTS[draw(st.sampled_from(sorted(LAYOUTS)))](X.astype(dtype))
    weights = None
    if draw(st.integers(0, 3)) == 0:
        weights = rng.lognormal(sigma=3, size=n) * (rng.random(n) > 0.2)
        weights[rng.integers(n)] = 1
    return X, k, weights
