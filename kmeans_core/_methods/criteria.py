"""Scores for the number of clusters. Each sees k = 1, 2, 3, ... in turn; higher is better."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from .._core.backend import kernels, thread_count
from .._core.engine import LocalEngine
from .._core.lloyd import lloyd, unwatched
from .._core.results import Clustering
from .._data.draws import Random, RandomDraws, draw_ranks
from .._data.options import Options
from .._data.types import Array, Labels
from .elbow import Elbow
from .seeding import plusplus_rows
from .shapeless import is_shapeless
from .silhouette import mean, silhouettes

_SILHOUETTE_ROWS = 2000
SMALL_K = 10  # what one can still tell apart and name


def count_rows(engine: LocalEngine) -> int:
    return engine.data.n if engine.weights is None else int(np.count_nonzero(engine.weights))


class Criterion:
    least_k = 2

    def __init__(self, engine: LocalEngine, options: Options, random: Random) -> None:
        self.n = count_rows(engine)
        self.elbow = Elbow(self.n, engine.data.d, engine.metric)
        self.own: dict[int, tuple[Array, float]] = {}  # centres and cost, if it scored others

    def see(self, clustering: Clustering) -> None:
        """Take note of the next k, or of a better clustering for an earlier one."""
        k = len(clustering.centers)
        self.elbow.costs[k : k + 1] = [clustering.inertia]

    def promise(self, k: int) -> float:
        """What steers the search for better clusterings."""
        raise NotImplementedError

    def scores(self, ks: range) -> dict[int, float]:
        """Final scores, for one stretch of k after another."""
        return {k: self.promise(k) for k in ks}


class CalinskiHarabasz(Criterion):
    """The variance between the clusters over that within them."""

    def promise(self, k: int) -> float:
        costs = self.elbow.costs
        return (costs[1] - costs[k]) / costs[k] * (self.n - k) / (k - 1) if costs[k] else math.inf


class Silhouette(Criterion):
    """The mean silhouette of one sample of the rows, among themselves."""

    def __init__(self, engine: LocalEngine, options: Options, random: Random) -> None:
        super().__init__(engine, options, random)
        ranks = draw_ranks(self.n, min(self.n, _SILHOUETTE_ROWS), random)
        self._rows = ranks if engine.weights is None else np.flatnonzero(engine.weights)[ranks]
        self._sample = engine.data.take(self._rows)
        self._team = kernels.Team(thread_count(options.n_threads))
        self._labels: dict[int, Labels] = {}  # of the sample, until they are scored
        self._silhouettes: dict[int, float] = {}

    def see(self, clustering: Clustering) -> None:
        super().see(clustering)
        self._labels[len(clustering.centers)] = clustering.labels[self._rows]

    def silhouette(self, k: int) -> float:
        if k in self._labels:
            values = silhouettes(self._sample, self._labels.pop(k), self._team)
            self._silhouettes[k] = mean(values, self._sample.weights)
        return self._silhouettes[k]

    def promise(self, k: int) -> float:
        return self.silhouette(k)


class ElbowOrSilhouette(Silhouette):
    """A clear elbow scores above 1; one cluster 1, if the rows are shapeless; all else below 1."""

    least_k = 1
    _BEYOND_DOUBT = 3.2
    _STARTS = 3

    def __init__(self, engine: LocalEngine, options: Options, random: Random) -> None:
        with RandomDraws(0) as fixed:  # The answer is the data's, whatever the seed.
            super().__init__(engine, options, fixed)
        self._engine, self._options = engine, unwatched(options)
        self._highest = 0.0

    def promise(self, k: int) -> float:
        return self.elbow.strength(k)

    def scores(self, ks: range) -> dict[int, float]:
        scores = {k: self._score(k) for k in ks}
        # A few distinct rows fit no continuous model.
        if 1 in ks and not (self._highest or self.elbow.is_exact):
            scores[1] = float(is_shapeless(self._engine.data))
        return scores

    def _score(self, k: int) -> float:
        score = self.elbow.strength(k)
        if score <= 1:
            return self._usefulness(k) if 1 < k < 2 * SMALL_K else 0.0
        # Where groups form groups of their own, the finest win; but not mere repeated rows.
        if score >= self._BEYOND_DOUBT and self.elbow.costs[k + 1 :]:
            score = max(score, 1.01 * self._highest)
        self._highest = max(self._highest, score)
        return score

    def _usefulness(self, k: int) -> float:
        """The silhouette, which alone favours k = 2 and the setting apart of a few outliers. Such
        clusters explain little, and a root of that share holds them back.

        Past SMALL_K it fades out.
        """
        cost = self._try_other_starts(k) if k <= SMALL_K else self.elbow.costs[k]
        explained = max(0, 1 - cost / self.elbow.costs[1]) if cost else 1
        silhouette = max(0.0, self.silhouette(k))  # or fading would raise a score
        return silhouette * math.sqrt(math.sqrt(explained)) * min(1, 2 - k / SMALL_K)

    def _try_other_starts(self, k: int) -> float:
        """Without clear groups, growth often ends in a poor optimum. The elbow is not told of a
        better one, which would be a step in its curve."""
        engine, least = self._engine, self.elbow.costs[k]
        options = replace(self._options, max_iter=30, tol=1e-3, stop="shift")
        with RandomDraws(k) as random:
            for _ in range(self._STARTS):
                engine.restart()
                start = engine.data.as_centers(plusplus_rows(engine, k, random, None))
                found = lloyd(engine, start, options)
                if found.inertia < (1 - 1e-9) * least:
                    least, self.own[k] = found.inertia, (found.centers, found.inertia)
                    self._labels[k] = found.labels[self._rows]
        return least


CRITERIA: dict[str, type[Criterion]] = {
    "elbow": ElbowOrSilhouette,
    "silhouette": Silhouette,
    "calinski_harabasz": CalinskiHarabasz,
}
