"""The rows of the benchmark: which data, in which dtype, with how many clusters."""

import gzip
from collections.abc import Callable, Iterable, Iterator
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


def present(rows: Iterable[Row], folder: Path) -> Iterator[tuple[Row, Array]]:
    for row in rows:
        try:
            yield row, row.load(folder)
        except (OSError, ImportError) as error:
            print(f"Skipping {row.name}: {error}")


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


def _photographs() -> list[Array]:
    from skimage import data

    names = "astronaut", "chelsea", "coffee", "rocket", "immunohistochemistry"
    return [getattr(data, name)() for name in names]


def patches(n: int, side: int) -> Source:
    """Colour patches from random places in scikit-image's photographs."""

    def draw(rng: np.random.Generator) -> Array:
        parts = []
        for photograph in (photographs := _photographs()):
            windows = np.lib.stride_tricks.sliding_window_view(photograph, (side, side, 3))
            y, x = (rng.integers(size, size=n // len(photographs)) for size in windows.shape[:2])
            parts.append(windows[y, x].reshape(len(y), -1))
        return rng.permutation(np.concatenate(parts))

    return generated(draw)


def dense_sift(n: int) -> Source:
    """OpenCV's SIFT descriptors at random places, sizes and angles in the same photographs."""

    def draw(rng: np.random.Generator) -> Array:
        import cv2

        parts = []
        for photograph in (photographs := _photographs()):
            grey = cv2.cvtColor(photograph, cv2.COLOR_RGB2GRAY)
            low, high = (8, 8, 1.5, 0), (grey.shape[1] - 8, grey.shape[0] - 8, 3, 360)
            places = rng.uniform(low, high, (n // len(photographs), 4)).tolist()
            parts.append(cv2.SIFT_create().compute(grey, [cv2.KeyPoint(*p) for p in places])[1])
        return rng.permutation(np.concatenate(parts))

    return generated(draw)


def _grey_photographs() -> list[Array]:
    from skimage import data

    return [getattr(data, name)() for name in ("brick", "grass", "gravel", "camera", "moon")]


def gradient_blocks(_: Path) -> Array:
    """Histograms of oriented gradients, from all over scikit-image's grey photographs."""
    from skimage.feature import hog

    blocks = [hog(each, 4, (4, 4), (5, 5)) for each in _grey_photographs()]
    return np.concatenate(blocks).reshape(-1, 100)


def textures(_: Path) -> Array:
    """Patches of 18 x 18, on a grid over the same photographs."""
    windows = np.lib.stride_tricks.sliding_window_view(_grey_photographs(), (18, 18), (1, 2))
    return windows[:, ::5, ::5].reshape(-1, 18 * 18)


def token_embeddings(model: str, tensor: str) -> Source:
    """A language model's table of tokens, from the Hugging Face Hub."""

    def load(_: Path) -> Array:
        from huggingface_hub import hf_hub_download
        from safetensors import safe_open

        with safe_open(hf_hub_download(model, "model.safetensors"), "numpy") as file:
            return np.asarray(file.get_tensor(tensor))

    return load


MINILM = token_embeddings(
    "sentence-transformers/all-MiniLM-L6-v2", "embeddings.word_embeddings.weight"
)
GPT2 = token_embeddings("openai-community/gpt2", "wte.weight")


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
    # Of the main grid's kinds. Choose no threshold on these.
    "unseen": [
        Row("satellite", stored("satellite"), "float64", 6),
        Row("pendigits", stored("pendigits"), "float64", 30),
        Row("shuttle", stored("shuttle"), "float64", 7),
        Row("skin", stored("skin"), "float32", 48),
        Row("birch1", stored("birch1"), "float64", 500),
        Row("gradients", gradient_blocks, "float32", 500),
        Row("textures-15", textures, "float32", 15),
        Row("textures-700", textures, "float32", 700),
        Row("t5", token_embeddings("google-t5/t5-small", "shared.weight"), "float32", 300),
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
