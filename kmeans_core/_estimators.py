"""KMeans and k_means: the function `kmeans` in scikit-learn's forms."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ._fit import fit
from ._input import Data
from ._model import DEFAULT, Model
from ._options import Options
from ._result import Clustering, Iteration


class KMeans(Model):
    """Exact k-means, with scikit-learn's parameters, methods and attributes."""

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

    def _cluster(self, data: Data, options: Options) -> Clustering:
        return fit(data, self.n_clusters, options)
