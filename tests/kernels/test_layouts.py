"""The quick paths for rows stored by column, and for values that swamp a row, keep every bit."""

import numpy as np
import pytest

import kmeans_core


def bits(result):
    return result.centers.tobytes(), result.labels.tobytes(), result.inertia, result.n_iter


@pytest.mark.parametrize("dtype", ["f8", "f4", "f2", "u1", "i1", "i8"])
@pytest.mark.parametrize(("n", "d"), [(63, 9), (65, 2), (700, 7), (4300, 21), (1100, 168)])
def test_rows_stored_by_column_give_the_bits_of_rows_stored_by_row(dtype, n, d):
    rng = np.random.default_rng(n)
    X = (rng.random((n, d)) ** 3 * 100 + 1).astype(dtype)
    # Around the rows lie values that would spoil any sum that took them in.
    frame = np.full((n + 6, d + 2), np.nan if dtype[0] == "f" else 127, dtype, order="F")
    frame[3:-3, 1:-1] = X
    weights = rng.random(n) * (rng.random(n) > 0.2)
    for options in {}, {"metric": "cosine"}, {"sample_weight": weights, "n_threads": 3}:
        by_row, by_column, in_frame = (
            bits(kmeans_core.kmeans(rows, 7, random_state=0, max_iter=6, **options))
            for rows in (X, np.asfortranarray(X), frame[3:-3, 1:-1])
        )
        assert by_row == by_column == in_frame


@pytest.mark.parametrize("order", "CF")
def test_cosine_takes_rows_whose_squares_overflow_or_vanish_among_others(order):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 11))
    scaled = np.asarray(X * 2.0 ** rng.choice([-700, 0, 700], (600, 1)), order=order)
    plain, other = (kmeans_core.kmeans(x, 5, metric="cosine", random_state=0) for x in (X, scaled))
    assert bits(plain) == bits(other)


@pytest.mark.parametrize(("dtype", "fill"), [("f4", 9.96921e36), ("f8", -1e20), ("f8", 1e9)])
@pytest.mark.parametrize(("d", "share"), [(2, 0.1), (7, 0.05), (24, 0.01), (24, 0.1), (70, 0.01)])
def test_rows_with_fill_values_get_the_first_of_their_nearest_centres(dtype, fill, d, share):
    rng = np.random.default_rng(d)
    X = rng.normal(size=(3000, d)).astype(dtype)
    X[rng.random(X.shape) < share] = fill
    centers = X[rng.choice(len(X), 101, replace=False)]
    centers[::9] /= 2
    centers[1::9] += (centers[2::9] * rng.random((11, d)) / 1000).astype(dtype).mean(axis=0)
    # The reference cost: column j goes to partial sum j % 8, and those are added in pairs.
    sums = np.zeros((8, len(X), len(centers)))
    for j in range(d):
        sums[j % 8 if d >= 8 else 0] += (X[:, j, None].astype(float) - centers[:, j]) ** 2
    while len(sums) > 1:
        sums = sums[::2] + sums[1::2]
    assert np.array_equal(kmeans_core.assign(X, centers), sums[0].argmin(axis=1))
