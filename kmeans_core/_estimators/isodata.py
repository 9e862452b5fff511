"""The ISODATA estimator."""

from dataclasses import dataclass

from .._core.data import Data
from .._core.engine import LocalEngine
from .._core.results import Clustering
from .._data.draws import RandomDraws
from .._data.options import Group, Options, option, options_of
from .._data.rules import AMOUNT, COUNT, N_CLUSTERS, NON_NEGATIVE, integer
from .._methods.fit import check_n_clusters
from .._methods.isodata import isodata, prepare
from .base import Model, estimator

_SOME, _LENGTH = integer(1).or_else(None), NON_NEGATIVE.or_else(None)


@dataclass(kw_only=True, eq=False, repr=False)
class Reshaping(Group):
    """The options that only ISODATA has."""

    min_size: int | None = option(None, _SOME, "A cluster of fewer rows is dropped.")
    max_std: float | None = option(
        None, _LENGTH, "A cluster is split if a column's standard deviation in it is larger."
    )
    min_distance: float | None = option(
        None, _LENGTH, "Two clusters are merged if their centres are closer."
    )
    max_merges: int | None = option(None, _SOME, "The most pairs to merge at once, if any.")
    max_rounds: int = option(20, COUNT, "The most rounds of splitting.")


@estimator
class ISODATA(Model, Reshaping):
    """k-means that splits wide clusters, merges close ones and drops tiny ones.

    With neither `max_std` nor `min_distance`, the search of `choose_k` finds a number of groups
    near `n_clusters`, and supplies the start and the thresholds. With one, the other follows
    from min_distance = 1.5 x max_std. `n_clusters_` is the number found, and `min_size_`,
    `max_std_` and `min_distance_` are the thresholds that were used.

    >>> ISODATA(2, max_std=2).fit([[0], [1], [10], [11], [20], [21]]).n_clusters_
    3
    """

    n_clusters: int = option(8, N_CLUSTERS, "A first guess.")

    _saved = Model._saved | {"min_size_": COUNT, "max_std_": AMOUNT, "min_distance_": AMOUNT}

    @property
    def n_clusters_(self) -> int:
        """The number of clusters found."""
        return len(self.cluster_centers_)

    def _cluster(self, data: Data, options: Options) -> Clustering:
        check_n_clusters(self.n_clusters, data.n)
        asked, guess = options_of(self, Reshaping), int(self.n_clusters)
        with data.explaining(), RandomDraws(options.random_state) as random:
            engine = LocalEngine(data, guess, options)
            centers, limits = prepare(
                engine, guess, asked.max_std, asked.min_distance, options, random
            )
            limits = limits._replace(min_size=asked.min_size or limits.min_size)
            result = isodata(engine, centers, limits, asked.max_merges, asked.max_rounds, options)
        self.min_size_, self.max_std_, self.min_distance_ = limits
        return result
