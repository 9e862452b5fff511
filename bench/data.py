"""The rows of the benchmark: which data, in which dtype, with how many clusters."""

import gzip
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Source = Callable[[Path], Array]  # From the data folder to the values.

FASHION_MNIST = Path("/usr/share/datasets/fashion-mnist")  # Debian's dataset-fashion-mnist.


@dataclass(frozen=True)
class Row:
    name: str
    source: Source
    dtype: str
    k: int

    def load(self, folder: Path) -> Array:
        """Raises FileNotFoundError where the data is absent."""
        return np.ascontiguousarray(self.source(folder), dtype=self.dtype)


def stored(name: str) -> Source:
    return lambda folder: np.load(folder / f"{name}.npz")["X"]


def generated(draw: Callable[[np.random.Generator], Array]) -> Source:
    return lambda _: draw(np.random.default_rng(0))


def digits(_: Path) -> Array:
    from sklearn.datasets import load_digits

    return np.asarray(load_digits().data)


def pixels(_: Path) -> Array:
    from sklearn.datasets import load_sample_images

    return np.reshape(load_sample_images().images, (-1, 3))


def fashion_mnist(_: Path) -> Array:
    files = [FASHION_MNIST / f"{part}-images-idx3-ubyte.gz" for part in ("train", "t10k")]
    parts = [np.frombuffer(gzip.decompress(f.read_bytes()), np.uint8, offset=16) for f in files]
    return np.concatenate(parts).reshape(-1, 28 * 28)


def noise(n: int, d: int) -> Source:
    return generated(lambda rng: rng.standard_normal((n, d)))


def blobs(n: int, d: int, count: int, spread: float = 1.0) -> Source:
    """Unit-variance blobs whose means have the deviation `spread`: at 1 they overlap."""

    def draw(rng: np.random.Generator) -> Array:
        means = spread * rng.standard_normal((count, d))
        return means[rng.integers(count, size=n)] + rng.standard_normal((n, d))

    return generated(draw)


def duplicates(rng: np.random.Generator) -> Array:
    """2,000 distinct rows, of which the commonest makes up a quarter of the data."""
    distinct = rng.standard_normal((2000, 12))
    return distinct[rng.zipf(1.3, 200_000) % len(distinct)]


def one_outlier(rng: np.random.Generator) -> Array:
    """Noise with one huge row, whose square still fits in float32 so that peers can run."""
    X = rng.standard_normal((100_000, 24))
    X[len(X) // 3] = 1e12
    return X


def heavy_tails(rng: np.random.Generator) -> Array:
    return rng.standard_t(1.5, (100_000, 20))


def byte_blobs(folder: Path) -> Array:
    return np.asarray(128 + 24 * blobs(50_000, 96, 200)(folder)).clip(0, 255)


GRIDS = {
    "main": [
        Row("iris", stored("iris"), "float64", 3),
        Row("digits", digits, "float64", 10),
        Row("pixels", pixels, "float32", 64),
        Row("cities500", stored("cities500"), "float64", 1000),
        Row("blobs", blobs(2_000_000, 10, 8), "float64", 8),
        Row("kdd99", stored("kdd99"), "float64", 23),
        Row("letter", stored("letter"), "float64", 26),
        Row("noise", noise(200_000, 32), "float32", 256),
        Row("sift", stored("sift"), "float32", 256),
        Row("wordllama256", stored("wordllama256"), "float32", 1024),
        Row("fashion-10", fashion_mnist, "float32", 10),
        Row("fashion-1024", fashion_mnist, "float32", 1024),
    ],
    "shapes": [
        Row("1-column", blobs(500_000, 1, 10, spread=5), "float64", 32),
        Row("5-columns", noise(200_000, 5), "float32", 100),
        Row("8-columns", blobs(100_000, 8, 30), "float64", 128),
        Row("16-columns", noise(100_000, 16), "float32", 64),
        Row("k-10000", blobs(40_000, 16, 1000), "float32", 10_000),
        Row("duplicates", generated(duplicates), "float64", 50),
        Row("outlier", generated(one_outlier), "float32", 64),
        Row("separated", blobs(100_000, 50, 100, spread=20), "float64", 100),
        Row("heavy-tails", generated(heavy_tails), "float64", 64),
        Row("uint8", byte_blobs, "uint8", 128),
        Row("float16", blobs(30_000, 192, 500, spread=0.5), "float16", 200),
        Row("ten-times", blobs(20_000_000, 10, 8), "float32", 8),
    ],
}
