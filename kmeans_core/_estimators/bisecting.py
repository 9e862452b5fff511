"""BisectingKMeans."""

from dataclasses import KW_ONLY
from typing import Any, Literal

from .._core.data import Data
from .._core.results import Clustering
from .._data.options import NAMED_INITS, Options, option, options_of
from .._data.rules import FLAG, N_CLUSTERS, Rule, integer
from .._data.types import Count
from .._methods.bisecting import Strategy, fit_bisecting
from .base import Model, estimator

_INIT = Rule(f"{NAMED_INITS.wanted}, or a callable", lambda v: NAMED_INITS.holds(v) or callable(v))


@estimator
class BisectingKMeans(Model):
    """k-means that splits one cluster at a time, with scikit-learn's parameters and draws.

    A row's label is its nearest centre, which may not be the leaf that the splits led it to.

    >>> model = BisectingKMeans(2, random_state=0).fit([[0, 0], [0, 2], [9, 1], [9, 3]])
    >>> sorted(model.cluster_centers_.tolist())
    [[0.0, 1.0], [9.0, 2.0]]
    """

    n_clusters: Count = option(8, N_CLUSTERS, "The number of centres.")
    _: KW_ONLY
    init: Any = option("random", _INIT, "How each split starts.")
    n_init: int = option(1, integer(1), "Starts to try for each split; the best is kept.")
    copy_x: bool = option(True, FLAG, "Accepted and unused: the input is never changed.")
    algorithm: Literal["lloyd", "elkan"] = option(
        "lloyd", Literal["lloyd", "elkan"], "Accepted and unused: both give the same answer."
    )
    bisecting_strategy: Strategy = option("biggest_inertia", Strategy, "Which cluster is next.")

    def _options(self) -> Options:
        options_of(self, BisectingKMeans)  # whose own rules are stricter
        return super()._options()

    def _cluster(self, data: Data, options: Options) -> Clustering:
        return fit_bisecting(data, int(self.n_clusters), options, self.bisecting_strategy)
