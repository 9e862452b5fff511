"""The ISODATA estimator."""

from __future__ import annotations

from typing import Any

from ._backend import kernels
from ._engine import LocalEngine
from ._fit import check_n_clusters
from ._input import Data
from ._model import DEFAULT, Model
from ._options import AMOUNT, COUNT, NON_NEGATIVE, Options, RandomDraws, integer
from ._result import Clustering
from ._split_merge import isodata, prepare

_RULES = {
    "min_size": integer(1).or_else(None),
    "max_std": NON_NEGATIVE.or_else(None),
    "min_distance": NON_NEGATIVE.or_else(None),
    "max_merges": integer(1).or_else(None),
    "max_rounds": integer(0),
}


class ISODATA(Model):
    """k-means that splits wide clusters, merges close ones and drops tiny ones.

    With neither `max_std` nor `min_distance`, a survey of up to three times `n_clusters` finds
    the groups, and supplies the start and the thresholds. With one, the other follows from
    min_distance = 1.5 x max_std. `n_clusters_` is the number found, and `min_size_`, `max_std_`
    and `min_distance_` are the thresholds that were used.

    n_clusters: A first guess.
    min_size: A cluster of fewer rows is dropped.
    max_std: A cluster is split if a column's standard deviation in it is larger.
    min_distance: Two clusters are merged if their centres are closer.
    max_merges: The most pairs to merge at once; no limit if unset.
    max_rounds: The most rounds of splitting.
    """

    min_size: int | None
    max_std: float | None
    min_distance: float | None
    max_merges: int | None
    max_rounds: int

    _saved = Model._saved | {"min_size_": COUNT, "max_std_": AMOUNT, "min_distance_": AMOUNT}

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        min_size: int | None = None,
        max_std: float | None = None,
        min_distance: float | None = None,
        max_merges: int | None = None,
        max_rounds: int = 20,
        init: Any = DEFAULT.init,
        max_iter: int = DEFAULT.max_iter,
        tol: float = DEFAULT.tol,
        verbose: int = DEFAULT.verbose,
        random_state: Any = DEFAULT.random_state,
        metric: str = DEFAULT.metric,
        p: float | None = DEFAULT.p,
        n_threads: int | None = DEFAULT.n_threads,
    ) -> None:
        self._store(locals())

    @property
    def n_clusters_(self) -> int:
        """The number of clusters found."""
        return len(self.cluster_centers_)

    def _cluster(self, data: Data, options: Options) -> Clustering:
        check_n_clusters(self.n_clusters, data.rows.n)
        min_size, max_std, min_distance, max_merges, max_rounds = (
            rule.check(name, getattr(self, name)) for name, rule in _RULES.items()
        )
        guess = int(self.n_clusters)
        try:
            engine = LocalEngine(data, guess, options)
            with RandomDraws(options.random_state) as random:
                centers, limits = prepare(engine, guess, max_std, min_distance, options, random)
            limits = limits._replace(min_size=min_size or limits.min_size)
            result = isodata(engine, centers, limits, max_merges, max_rounds, options)
        except kernels.CostError as error:
            raise data.explain(error) from None
        self.min_size_, self.max_std_, self.min_distance_ = limits
        return result
