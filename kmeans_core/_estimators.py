"""KMeans, MiniBatchKMeans and k_means, as scikit-learn's users know them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Self

import numpy as np

from ._arrays import is_dask
from ._backend import kernels
from ._columns import feature_names
from ._fit import fit
from ._functions import kmeans
from ._input import Data, read_data
from ._minibatch import first_means, fit_batches
from ._model import DEFAULT, Model
from ._options import COUNT, FLAG, Options, RandomDraws, Rule
from ._predict import label_rows
from ._result import Clustering, Iteration
from ._running_means import Batching, RunningMeans
from ._types import Array, Doubles, Labels

_WEIGHTS = Rule(
    "an array of finite numbers of at least 0",
    lambda v: v.ndim == 1 and v.dtype == np.float64 and ((v >= 0) & (v < np.inf)).all(),
)


class KMeans(Model):
    """Exact k-means, with scikit-learn's parameters, methods and attributes.

    n_clusters: The number of centres.
    """

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: Any = DEFAULT.init,
        n_init: int | str = DEFAULT.n_init,
        max_iter: int = DEFAULT.max_iter,
        tol: float = DEFAULT.tol,
        verbose: int = DEFAULT.verbose,
        random_state: Any = DEFAULT.random_state,
        copy_x: bool = DEFAULT.copy_x,
        algorithm: str = DEFAULT.algorithm,
        metric: str = DEFAULT.metric,
        p: float | None = DEFAULT.p,
        stop: str = DEFAULT.stop,
        empty: str = DEFAULT.empty,
        refine: bool | int = DEFAULT.refine,
        max_samples: int | None = DEFAULT.max_samples,
        history: bool = DEFAULT.history,
        callback: Callable[[Iteration], object] | None = DEFAULT.callback,
        n_threads: int | None = DEFAULT.n_threads,
    ) -> None:
        self._store(locals())

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Cluster the rows of X; those of a Dask collection on its workers. `y` is ignored."""
        if not is_dask(X):
            return super().fit(X, y, sample_weight)
        from . import _dask

        names = feature_names(getattr(X, "columns", None))
        self._adopt(_dask.fit(X, self.n_clusters, sample_weight, self._options()), names)
        return self

    def _cluster(self, data: Data, options: Options) -> Clustering:
        return fit(data, self.n_clusters, options)


def k_means(
    X: Any,
    n_clusters: int,
    *,
    sample_weight: Any = None,
    return_n_iter: bool = False,
    **options: Any,
) -> tuple[Array, Labels, float] | tuple[Array, Labels, float, int]:
    """`kmeans` with scikit-learn's result: centres, labels, inertia and, if asked, iterations."""
    FLAG.check("return_n_iter", return_n_iter)
    result = kmeans(X, n_clusters, sample_weight=sample_weight, **options)
    found = result.centers, result.labels, result.inertia
    return (*found, result.n_iter) if return_n_iter else found


class MiniBatchKMeans(Model):
    """k-means from small random batches, with scikit-learn's parameters but other draws.

    n_clusters: The number of centres.
    batch_size: The rows in one step. `max_iter` counts passes over the data.
    compute_labels: Keep `labels_`.
    max_no_improvement: Stop after this many steps without a new low of the smoothed cost.
    init_size: The rows sampled for each seeding; 3 x batch_size if unset.
    reassignment_ratio: A centre with less than this share of the largest count may be moved.
    """

    batch_size: int
    compute_labels: bool
    max_no_improvement: int | None
    init_size: int | None
    reassignment_ratio: float

    n_steps_: int
    _counts: Doubles
    _unchecked: int
    _saved = Model._saved | {"n_steps_": COUNT, "_counts": _WEIGHTS, "_unchecked": COUNT}

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: Any = DEFAULT.init,
        max_iter: int = 100,
        batch_size: int = 1024,
        verbose: int = DEFAULT.verbose,
        compute_labels: bool = True,
        random_state: Any = DEFAULT.random_state,
        tol: float = 0.0,
        max_no_improvement: int | None = 10,
        init_size: int | None = None,
        n_init: int | str = DEFAULT.n_init,
        reassignment_ratio: float = 0.01,
        metric: str = DEFAULT.metric,
        p: float | None = DEFAULT.p,
        stop: str = DEFAULT.stop,
        empty: str = DEFAULT.empty,
        refine: bool | int = DEFAULT.refine,
        max_samples: int | None = DEFAULT.max_samples,
        history: bool = DEFAULT.history,
        callback: Callable[[Iteration], object] | None = DEFAULT.callback,
        n_threads: int | None = DEFAULT.n_threads,
    ) -> None:
        self._store(locals())

    def _batching(self) -> Batching:
        FLAG.check("compute_labels", self.compute_labels)
        return Batching(
            self.batch_size, self.max_no_improvement, self.init_size, self.reassignment_ratio
        )

    def _cluster(self, data: Data, options: Options) -> Clustering:
        result, self.n_steps_, self._counts = fit_batches(
            data, self.n_clusters, options, self._batching()
        )
        self._unchecked = 0
        return result

    def _adopt(self, result: Clustering, names: Array | None) -> None:
        super()._adopt(result, names)
        if not self.compute_labels:
            del self.labels_

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> Labels:
        """Cluster the rows of X, and return their labels."""
        self.fit(X, sample_weight=sample_weight)
        return self.labels_ if self.compute_labels else self.predict(X)

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Take one step with all the rows of X. A first call also seeds the centres from them.

        `labels_` and `inertia_` are then those of these rows. After an error, the model is as it
        was.
        """
        options, batching = self._options(), self._batching()
        started, n_steps = hasattr(self, "cluster_centers_"), getattr(self, "n_steps_", 0)
        if started:
            data, centers, _ = self._read(X, sample_weight)
            dtype = np.promote_types(centers.dtype, np.float32)
        else:
            data = read_data(X, options, sample_weight)
            names, dtype = feature_names(data.columns), data.dtype
        # A seed for each step needs no state, so a stream goes on alike after save and load.
        seed = options.random_state
        if isinstance(seed, (int, np.integer)):
            seed = (int(seed) + n_steps * 0x9E3779B1) % 2**32
        try:
            with RandomDraws(seed) as random:
                if not started:
                    means = first_means(data, self.n_clusters, options, batching, random)
                elif len(getattr(self, "_counts", ())) == len(centers):
                    unchecked = getattr(self, "_unchecked", 0)
                    means = RunningMeans(centers, self._counts, options, batching, unchecked)
                else:  # the centres were given, and have seen no rows
                    means = RunningMeans(centers, np.zeros(len(centers)), options, batching)
                means.label_and_add(data, random)
            centers = means.centers_as(dtype)
            if self.compute_labels:
                labeller = label_rows(data, centers, options)
                self.labels_, self.inertia_ = labeller.labels(), labeller.inertia()
        except kernels.CostError as error:
            raise data.explain(error) from None
        if not started:
            self._set_centers(centers, names)
        self.cluster_centers_, self.n_steps_ = centers, n_steps + 1
        self._counts, self._unchecked = means.counts, means.unchecked
        return self
