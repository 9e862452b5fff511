"""One property through the public names, across all that a caller can vary at once.

The reference is plain NumPy. Nothing here imports a private name, so the test runs on any release.
"""

import contextlib
import io
import math
import tempfile
import warnings
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from reference import LAYOUTS, SHAPES, costs

import kmeans_core


def beside(*sizes):
    return sorted({size + step for size in sizes for step in (-1, 0, 1)} - {0})


# On and beside the vector widths, the tile, and every threshold at which the plan changes.
WIDTHS = beside(1, 4, 8, 16, 24, 32, 48, 64, 96, 128, 512)
CLUSTERS = beside(1, 4, 6, 8, 16, 32, 48, 64, 96, 128, 200, 256, 1024)
ROWS = beside(1, 4, 8, 32, 64, 1000, 2048, 4096)
MOST_WORK = 6e6  # rows x columns x centres, for the reference
METRICS = [
    *[{}] * 3,
    *[{"metric": "cosine"}] * 2,
    {"metric": "manhattan"},
    *({"metric": "minkowski", "p": p} for p in (1.5, 2, 3, np.inf)),
]
DTYPES = ["f4"] * 4 + ["f8"] * 2 + ["f2", "u1", "i1", "i2", "i4", "i8", "?"]
DTYPES += ["bfloat16"] * bool(find_spec("ml_dtypes"))


def by_column(X):
    return {f"x{j}": X[:, j].copy() for j in range(X.shape[1])}


def memory_map(X, folder):
    path = Path(tempfile.mkdtemp(dir=folder)) / "rows"
    X.tofile(path)
    return np.memmap(path, X.dtype, "r", shape=X.shape)


def module(name):
    return __import__(name, fromlist=["_"])


CONTAINERS = {
    "C": lambda X, _: X,
    "Fortran": lambda X, _: np.asfortranarray(X),
    "strided": lambda X, _: LAYOUTS["stepped"](X),
    "inner columns": lambda X, _: LAYOUTS["inner columns"](X),
    "negative strides": lambda X, _: X[::-1, ::-1].copy()[::-1, ::-1],
    "memory map": memory_map,
    "CSR": lambda X, _: scipy.sparse.csr_array(X),
    "pandas": lambda X, _: module("pandas").DataFrame(X, columns=list(by_column(X))),
    "pandas by column": lambda X, _: module("pandas").DataFrame(by_column(X), copy=False),
    "polars": lambda X, _: module("polars").DataFrame(by_column(X)),
    "pyarrow": lambda X, _: module("pyarrow").table(by_column(X)),
    "dask": lambda X, _: module("dask.array").from_array(X, (-(-len(X) // 3), -1)),
}
OPTIONAL = ("pandas", "polars", "pyarrow", "dask")
PRESENT = [n for n in CONTAINERS if (lib := n.split()[0]) not in OPTIONAL or find_spec(lib)]
ARRAYS = PRESENT[: PRESENT.index("CSR")]


@dataclass
class Case:
    """Hypothesis favours simple draws, and the faults are elsewhere. So one seed decides all."""

    seed: int
    folder: str

    def __post_init__(self):
        self.rng = np.random.default_rng(self.seed)
        self.options = self.pick(METRICS)
        self.cosine = self.options.get("metric") == "cosine"
        self.p = 1 if self.options.get("metric") == "manhattan" else self.options.get("p", 2)
        n = d = k = MOST_WORK
        while n * d * k > MOST_WORK:
            n, d, k = self.pick(ROWS), self.pick(WIDTHS), self.pick(CLUSTERS)
        self.k, self.X = k, self.values(n, d)
        self.weights = self.pick([None, None, "whole", "any"])
        if self.weights is not None:
            scale = self.rng.lognormal(sigma=3, size=n) if self.weights == "any" else 1.0
            self.weights = self.rng.integers(3, size=n) * scale
            self.weights[0] = 1

    def pick(self, choices):
        return choices[self.rng.integers(len(choices))]

    def values(self, n, d):
        dtype = self.pick(DTYPES)
        dtype = np.dtype(module("ml_dtypes").bfloat16 if dtype == "bfloat16" else dtype)
        if dtype.kind == "f" and dtype.itemsize >= 4 and self.pick([False, True]):
            X = SHAPES[self.pick(sorted(SHAPES))](self.rng, n, d)
        else:
            X = SHAPES[self.pick(["blobs", "ties", "duplicates"])](self.rng, n, d)
            X = np.clip(X * 9, -128, 127) + 128 * (dtype.kind == "u")
            X = X > 4 if dtype.kind == "b" else self.pick([np.round, np.asarray])(X)
        X = np.where(self.rng.random(X.shape) < self.pick([0, 0, 0.7]), 0, X).astype(dtype)
        X[0, 0] = 1  # cosine needs a direction
        return X

    def container(self, X, sparse=True, lazy=True):
        """The name of one that can hold X."""
        names = [name for name in PRESENT if name != "dask" or lazy]
        if X.dtype.itemsize == 2 and X.dtype.kind != "i":
            names = [name for name in names if name in (*ARRAYS, "dask")]
        return self.pick([name for name in names if name != "CSR" or (sparse and self.p == 2)])

    def hold(self, X, container):
        return CONTAINERS[container](X, self.folder)

    def true_costs(self, X, centers):
        X, centers = X.astype(np.float64), centers.astype(np.float64)
        if not self.cosine:
            return costs(X, centers, self.p)
        lengths = [np.linalg.norm(rows, axis=1, keepdims=True) for rows in (X, centers)]
        halved = costs(X / np.where(lengths[0], lengths[0], 1), centers / lengths[1]) / 2
        return np.where(lengths[0], halved, 1)

    def as_distances(self, costs):
        return costs if self.cosine or self.p == np.inf else costs ** (1 / self.p)

    def assert_near(self, found, true, rtol):
        # Scaling a row to length 1 moves it by a rounding, whatever the distance.
        slack = 1e-15 * (np.sqrt(true) + 1e-15) if self.cosine else 0
        assert (abs(found - true) <= rtol * true + 4 * slack + 1e-44).all()

    def assert_nearest(self, labels, X, centers):
        true = self.true_costs(X, centers)
        assert labels.dtype == np.int32
        self.assert_near(true[np.arange(len(X)), labels], true.min(1), 1e-13)
        # Where NumPy's sums are exact, so are its ties.
        quarters = all((a.astype(np.float64) % 0.25 == 0).all() for a in (X, centers))
        if quarters and not self.cosine and self.p != 1.5 and true.max() < 2**44:
            assert_array_equal(labels, true.argmin(1))
        return true

    def assert_objective(self, found, true):
        weights = np.ones(len(true)) if self.weights is None else self.weights
        each = true.min(1)
        wanted = each[weights > 0].max() if self.p == np.inf else math.fsum(each * weights)
        slack = 1e-14 * (np.sqrt(each) + 1e-15) @ weights if self.cosine else 0
        assert abs(found - wanted) <= 1e-11 * wanted + slack


def check_calls(case, model):
    """Every call on all the rows against NumPy, and on batches against all the rows."""
    X, centers, container = case.X, model.cluster_centers_, case.container(case.X)
    held_centers = case.hold(centers, case.container(centers, lazy=False))

    def calls(rows):
        rows = case.hold(rows, container)
        labels, distances = kmeans_core.assign(
            rows, held_centers, return_distances=True, **case.options
        )
        return [np.asarray(a) for a in (model.predict(rows), labels, distances)] + [
            np.asarray(model.transform(rows))
        ]

    whole = predicted, assigned, distances, transformed = calls(X)
    true = case.assert_nearest(predicted, X, centers)
    assert_array_equal(assigned, predicted)
    case.assert_near(distances, case.as_distances(true.min(1)), 1e-11)
    assert transformed.dtype == (np.float32 if X.dtype == np.float32 else np.float64)
    with np.errstate(over="ignore"):
        wanted = case.as_distances(true)
        finite = np.isfinite(wanted.astype(transformed.dtype))
    case.assert_near(transformed[finite], wanted[finite], 2e-7 if X.dtype == np.float32 else 2e-9)
    case.assert_objective(-model.score(case.hold(X, container), sample_weight=case.weights), true)
    for size in 1, 1, 1, case.pick([2, 3, 4, 5]), case.pick(ROWS):
        first = case.rng.integers(max(1, len(X) - size + 1))
        for found, all_rows in zip(calls(X[first : first + size]), whole, strict=True):
            assert_array_equal(found, all_rows[first : first + size], strict=True)
    return predicted


def given_model(case):
    """Centres that are rows, copies among them, or values of another dtype."""
    centers = case.X[case.rng.integers(len(case.X), size=case.k)]
    if case.pick([False, False, True]):
        centers = case.values(case.k, case.X.shape[1])
    centers[~centers.astype(np.float64).any(1), 0] = 1
    held = case.hold(centers, case.container(centers, sparse=False, lazy=False))
    model = kmeans_core.KMeans.from_centers(held, **case.options)
    assert_array_equal(model.cluster_centers_, centers.astype(np.float64))
    return model


def fitted_model(case):
    """Fit, and fit again in other circumstances that may change no bit."""
    X, k = case.X, min(case.k, len(case.X))
    name = case.pick(["KMeans"] * 4 + ["MiniBatchKMeans"] * 2 + ["ISODATA"])
    container = case.container(X, lazy=name == "KMeans" and case.p == 2)
    options = {"max_iter": case.pick([1, 4, 30]), "random_state": case.seed, **case.options}
    options["init"] = case.pick(["k-means++", "k-means++", "k-means||", "random"])
    watching = {"verbose": 1}
    if name == "ISODATA":
        k, options["max_rounds"] = min(k, 5), 2
    else:
        watching = case.pick([watching, {"history": True}, {"callback": lambda state: None}])
        options |= {"n_init": case.pick([1, 1, 2]), "tol": case.pick([0, 1e-4])}
        options["max_samples"] = case.pick([None, None, None, max(k, len(X) // 3)])
        options["refine"] = container != "dask" and k < 20 and case.pick([False] * 5 + [True])
    if name == "MiniBatchKMeans":
        options |= {"batch_size": case.pick([8, 100, 1024]), "max_iter": 2}

    def fit(container, **more):
        model = getattr(kmeans_core, name)(k, **options, **more)
        with contextlib.redirect_stderr(io.StringIO()):
            return model.fit(case.hold(X, container), sample_weight=case.weights)

    model = fit(container, n_threads=1)
    # Sparse storage and Dask's chunks may change the last digits, but no other container.
    other = container if container in ("CSR", "dask") else case.container(X, False, False)
    twin = fit(other, n_threads=case.pick([1, 2, 3]), **watching)
    assert twin.cluster_centers_.tobytes() == model.cluster_centers_.tobytes()
    assert (twin.inertia_, twin.n_iter_) == (model.inertia_, model.n_iter_)
    labels = np.asarray(model.labels_)
    assert_array_equal(twin.labels_, labels)
    case.assert_objective(model.inertia_, case.assert_nearest(labels, X, model.cluster_centers_))
    converged = name == "KMeans" and model.stop_reason_ == "labels" and not options["max_samples"]
    if converged and case.p == 2 and not case.cosine:
        assert_means(case, labels, model.cluster_centers_)
    return model


def assert_means(case, labels, centers):
    """Column by column, so that a large column excuses no other."""
    weights = np.ones(len(labels)) if case.weights is None else case.weights
    for label in np.unique(labels[weights > 0])[:6]:
        terms = case.X[labels == label].astype(np.float64) * weights[labels == label, None]
        total = math.fsum(weights[labels == label])
        mean = np.array([math.fsum(values) for values in terms.T]) / total
        rounding = np.finfo(centers.dtype).eps * abs(terms).sum(0) / total
        assert_allclose(abs(centers[label] - mean).clip(3 * rounding), 3 * rounding, atol=1e-44)


@settings(max_examples=max(300, settings().max_examples))
@given(st.integers(0, 2**32 - 1))
def test_every_crossing_gives_numpys_answer_and_the_same_bits(seed):
    with contextlib.ExitStack() as stack:
        stack.enter_context(warnings.catch_warnings())
        warnings.filterwarnings("ignore", "Number of distinct clusters|X .*feature names")
        if "dask" in PRESENT:
            stack.enter_context(module("dask").config.set(scheduler="synchronous"))
        folder = stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True))
        case = Case(seed, folder)
        model = case.pick([given_model, fitted_model])(case)
        if case.pick([False, True]):
            saved = model.cluster_centers_.tobytes(), getattr(model, "labels_", None)
            model.save(f"{folder}/model")
            model = kmeans_core.load(f"{folder}/model")
            model.labels_ = saved[1]
            assert model.cluster_centers_.tobytes() == saved[0]
        predicted = check_calls(case, model)
        if getattr(model, "labels_", None) is not None:
            assert_array_equal(predicted, model.labels_)
