"""MiniBatchKMeans."""

from dataclasses import KW_ONLY, field
from typing import Any, Self

import numpy as np

from .._core.data import Data, read_data
from .._core.predict import label_rows
from .._core.results import Clustering
from .._data.columns import feature_names
from .._data.draws import RandomDraws, is_seed
from .._data.options import Fitting, Options, option, options_of
from .._data.rules import COUNT, FLAG, N_CLUSTERS, NON_NEGATIVE, Rule, integer
from .._data.types import Array, Doubles, Labels
from .._methods.minibatch import first_means, fit_batches
from .._methods.running_means import Batching, RunningMeans
from .base import Model, estimator

_WEIGHTS = Rule(
    "an array of finite numbers of at least 0",
    lambda v: v.ndim == 1 and v.dtype == np.float64 and ((v >= 0) & (v < np.inf)).all(),
)


@estimator
class MiniBatchKMeans(Model, Fitting, Batching):
    """k-means from small random batches, with scikit-learn's parameters but other draws.

    After a fit, `n_steps_` counts the batches.

    >>> model = MiniBatchKMeans(2, random_state=0).fit([[0, 0], [0, 2], [9, 1], [9, 3]])
    >>> sorted(model.cluster_centers_.tolist())
    [[0.0, 1.0], [9.0, 2.0]]
    """

    n_clusters: int = option(8, N_CLUSTERS, "The number of centres.")
    _: KW_ONLY
    max_iter: int = option(100, integer(1), "The most passes over the data.")
    tol: float = option(0.0, NON_NEGATIVE, "The change that is small enough to stop at, if not 0.")
    compute_labels: bool = option(True, FLAG, "Keep `labels_`.")

    n_steps_: int = field(init=False)
    _counts: Doubles = field(init=False)
    _unchecked: int = field(init=False)
    _saved = Model._saved | {"n_steps_": COUNT, "_counts": _WEIGHTS, "_unchecked": COUNT}

    def _batching(self) -> Batching:
        FLAG.check("compute_labels", self.compute_labels)
        return options_of(self, Batching)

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
        if is_seed(seed):
            seed = (int(seed) + n_steps * 0x9E3779B1) % 2**32
        with data.explaining(), RandomDraws(seed) as random:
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
                assignment = label_rows(data, centers, options)
                self.labels_, self.inertia_ = assignment.labels, assignment.inertia()
        if not started:
            self._set_centers(centers, names)
        self.cluster_centers_, self.n_steps_ = centers, n_steps + 1
        self._counts, self._unchecked = means.counts, means.unchecked
        return self
