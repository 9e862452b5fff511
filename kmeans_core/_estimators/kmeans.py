"""KMeans."""

from typing import Any, Self

from .._core.data import Data
from .._core.results import Clustering
from .._data.arrays import is_dask
from .._data.columns import feature_names
from .._data.options import FullFitting, Options, option
from .._data.rules import N_CLUSTERS
from .._data.types import Count
from .._methods.fit import fit
from .base import Model, estimator


@estimator
class KMeans(Model, FullFitting):
    """Exact k-means, with scikit-learn's parameters, methods and attributes.

    >>> model = KMeans(2, random_state=0).fit([[0, 0], [0, 2], [9, 1], [9, 3]])
    >>> sorted(model.cluster_centers_.tolist())
    [[0.0, 1.0], [9.0, 2.0]]
    """

    n_clusters: Count = option(8, N_CLUSTERS, "The number of centres.")

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Cluster the rows of X; those of a Dask collection on its workers. `y` is ignored."""
        if not is_dask(X):
            return super().fit(X, y, sample_weight)
        from .. import _dask

        names = feature_names(getattr(X, "columns", None))
        self._adopt(_dask.fit(X, self.n_clusters, sample_weight, self._options()), names)
        return self

    def _cluster(self, data: Data, options: Options) -> Clustering:
        return fit(data, self.n_clusters, options)
