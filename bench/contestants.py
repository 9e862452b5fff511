"""How each library is called.

A contestant has one method for each task that it can do. The method is given the data and k
centres, does what is not to be timed, and returns the call to time. Libraries are imported only
when a contestant is made, which happens in a process of its own.
"""

import os
from collections.abc import Callable
from importlib import import_module, metadata
from typing import Any, NamedTuple

import numpy as np
from threadpoolctl import threadpool_info

from bench.data import Array

ITERATIONS = 20
ELKAN_BOUNDS_LIMIT = 2**30  # Bytes.


class Answer(NamedTuple):
    centers: Array
    labels: Array | None = None
    n_iter: int | None = None


Call = Callable[[], Answer]


class SitsOut(Exception):
    """The contestant cannot take this input, for the reason given."""


class Contestant:
    name: str
    distribution: str
    module: str
    tasks: tuple[str, ...]

    def __init__(self) -> None:
        self.library: Any = import_module(self.module)

    def version(self) -> str:
        return metadata.version(self.distribution)

    def convert(self, X: Array) -> Array:
        """Peers widen uint8 and float16 in the timed call; float32 is their fastest choice."""
        return X.astype(np.promote_types(X.dtype, np.float32), copy=False)


class Estimator(Contestant):
    """A library with scikit-learn's interface."""

    tasks: tuple[str, ...] = ("lloyd", "seed", "fit", "predict")

    def _fitting(self, X: Array, k: int, **options: Any) -> Call:
        def call() -> Answer:
            model = self.library.KMeans(k, **options).fit(self.convert(X))
            return Answer(model.cluster_centers_, model.labels_, int(model.n_iter_))

        return call

    def _model(self, centers: Array) -> Any:
        # intelex hands a fit to scikit-learn unless there are more rows than clusters.
        model = self.library.KMeans(len(centers), init=centers, n_init=1, max_iter=1)
        model.fit(np.vstack([centers, centers]))
        model.cluster_centers_ = centers
        return model

    def lloyd(self, X: Array, centers: Array, **options: Any) -> Call:
        return self._fitting(
            X, len(centers), init=centers, n_init=1, max_iter=ITERATIONS, tol=0, **options
        )

    def seed(self, X: Array, centers: Array) -> Call:
        seeding = self._seeding()
        return lambda: Answer(seeding(self.convert(X), len(centers), random_state=0)[0])

    def _seeding(self) -> Any:
        return self.library.kmeans_plusplus

    def fit(self, X: Array, centers: Array) -> Call:
        return self._fitting(X, len(centers), random_state=0)

    def predict(self, X: Array, centers: Array) -> Call:
        model = self._model(centers)
        return lambda: Answer(centers, model.predict(self.convert(X)))


class KMeansCore(Estimator):
    name = distribution = "kmeans-core"
    module = "kmeans_core"

    def __init__(self) -> None:
        from kmeans_core import KMeans  # Loads scikit-learn now, and not again in every job.

        super().__init__()
        self.estimator: Any = KMeans

    def version(self) -> str:
        return ", ".join(f"{key} {value}" for key, value in self.library.info().items())

    def convert(self, X: Array) -> Array:
        return X

    def _model(self, centers: Array) -> Any:
        return self.estimator.from_centers(centers)


class ScikitLearn(Estimator):
    name = distribution = "scikit-learn"
    module = "sklearn.cluster"


class Elkan(ScikitLearn):
    name = "elkan"
    tasks = ("lloyd",)

    def lloyd(self, X: Array, centers: Array, **options: Any) -> Call:
        if len(X) * len(centers) * centers.itemsize > ELKAN_BOUNDS_LIMIT:
            raise SitsOut("its rows x clusters bounds would take over 1 GiB")
        return super().lloyd(X, centers, algorithm="elkan", **options)


class Intelex(Estimator):
    name = "intelex"
    distribution = "scikit-learn-intelex"
    module = "sklearnex.cluster"

    def lloyd(self, X: Array, centers: Array, **options: Any) -> Call:
        return super().lloyd(X, centers, copy_x=False, **options)  # It never writes to X.

    def _model(self, centers: Array) -> Any:
        model = super()._model(centers)
        model._onedal_estimator.cluster_centers_ = centers  # predict reads only this copy.
        return model

    def _seeding(self) -> Any:
        # Greedy, with scikit-learn's 2 + log(k) trials but other draws.
        return import_module("onedal.cluster").kmeans_plusplus


def _refuse_float64(X: Array) -> None:
    if X.dtype == np.float64:
        raise SitsOut("it has no float64")


class Faiss(Contestant):
    name = module = "faiss"
    distribution = "faiss-cpu"
    tasks = ("lloyd", "predict")

    def lloyd(self, X: Array, centers: Array) -> Call:
        _refuse_float64(X)
        options = {
            "min_points_per_centroid": 1,
            "max_points_per_centroid": len(X),
            "early_stop_threshold": -1.0,  # At 0, one outlier stalls its float32 objective.
        }

        def call() -> Answer:
            model = self.library.Kmeans(X.shape[1], len(centers), niter=ITERATIONS, **options)
            model.train(self.convert(X), init_centroids=centers)
            return Answer(model.centroids, n_iter=len(model.obj))

        return call

    def predict(self, X: Array, centers: Array) -> Call:
        _refuse_float64(X)
        index = self.library.IndexFlatL2(X.shape[1])
        index.add(centers)
        return lambda: Answer(centers, index.search(self.convert(X), 1)[1].ravel())


class FaissTuned(Faiss):
    """faiss with its BLAS told which CPU this is, as NumPy's newer one finds it.

    The OpenBLAS in faiss's wheel takes recent CPUs for old ones, and then runs at a third of its
    speed. A ratio should not profit from that.
    """

    name = "faiss-tuned"

    def __init__(self) -> None:
        # They come in no fixed order, and OpenCV's is as old as faiss's.
        pools = [pool for pool in threadpool_info() if pool["internal_api"] == "openblas"]
        if pools:
            newest = max(pools, key=lambda pool: [*map(int, pool["version"].split(".")[:3])])
            os.environ.setdefault("OPENBLAS_CORETYPE", newest["architecture"])
        super().__init__()


class SuperKMeans(Contestant):
    """It takes no starting centres, so it starts from random rows of its own choice."""

    name = distribution = module = "superkmeans"
    tasks = ("lloyd", "predict")

    def lloyd(self, X: Array, centers: Array) -> Call:
        _refuse_float64(X)

        def call() -> Answer:
            model = self.library.SuperKMeans(
                *centers.shape,
                iters=ITERATIONS,
                sampling_fraction=1.0,
                max_points_per_cluster=len(X),
                hierarchical=False,
                early_termination=False,
            )
            return Answer(model.train(self.convert(X)), n_iter=len(model.iteration_stats))

        return call

    def predict(self, X: Array, centers: Array) -> Call:
        _refuse_float64(X)
        model = self.library.SuperKMeans(*centers.shape)
        return lambda: Answer(centers, model.assign(self.convert(X), centers))


OURS = KMeansCore.name
# The peers that are most often the fastest come first, so that slow ones are cut off early.
CONTESTANTS: dict[str, type[Contestant]] = {
    contestant.name: contestant
    for contestant in (KMeansCore, Intelex, SuperKMeans, FaissTuned, Faiss, ScikitLearn, Elkan)
}
