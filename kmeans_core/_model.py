"""What all estimators share: options in, fitted attributes out, and the use of the centres."""

from __future__ import annotations

import os
from dataclasses import fields
from functools import lru_cache
from inspect import cleandoc, signature
from typing import TYPE_CHECKING, Any, ClassVar, Self, get_args

from ._arrays import is_dask
from ._columns import check_names, feature_names
from ._fit import warn
from ._input import Data, read_centers, read_data, read_start, standardized
from ._options import AMOUNT, COUNT, Options, Rule, one_of
from ._predict import all_distances, nearest, total_cost
from ._result import Clustering, Iteration, StopReason
from ._sklearn import NotFittedError, Parent
from ._types import Array, Doubles, Labels

if TYPE_CHECKING:
    from ._dask import Measure

DEFAULT = Options()


@lru_cache(maxsize=32, typed=True)
def _measuring(metric: str, p: float | None, n_threads: int | None) -> Options:
    return Options.parse({"metric": metric, "p": p, "n_threads": n_threads})


class Model(Parent):
    """An estimator whose fit ends in centres.

    A subclass lists its parameters in `__init__`, which calls `self._store(locals())`, and
    implements `_cluster`. Parameters that are fields of `Options` are checked here.

    scikit-learn's validation is not used: it costs many times what a small call does. Nothing is
    derived from the centres and kept, so they may be replaced or changed in place.
    """

    n_clusters: int
    metric: str
    p: float | None
    n_threads: int | None

    cluster_centers_: Array
    labels_: Labels
    inertia_: float
    n_iter_: int
    stop_reason_: StopReason
    history_: tuple[Iteration, ...] | None
    n_features_in_: int
    feature_names_in_: Array
    scaling_: tuple[Doubles, Doubles] | None = None

    # The library's own class and its parameters, which a user's subclass inherits unchanged.
    _kind: ClassVar[str]
    _parameters: ClassVar[tuple[str, ...]]
    _option_names: ClassVar[tuple[str, ...]]
    # The fitted numbers, strings and arrays that `save` keeps where the model has them, and what
    # `load` asks of each.
    _saved: ClassVar[dict[str, Rule]] = {
        "inertia_": AMOUNT,
        "n_iter_": COUNT,
        "stop_reason_": one_of(*get_args(StopReason)),
    }

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if cls.__module__.startswith(f"{__package__}."):
            cls._kind = cls.__name__
            cls._parameters = tuple(signature(cls).parameters)
            options = [field for field in fields(Options) if field.name in cls._parameters]
            cls._option_names = tuple(field.name for field in options)
            meanings = "".join(f"\n{field.name}: {field.metadata['help']}" for field in options)
            cls.__doc__ = f"{cleandoc(cls.__doc__ or '')}{meanings}"

    def _store(self, arguments: dict[str, Any]) -> None:
        for name in self._parameters:
            setattr(self, name, arguments[name])

    def _options(self) -> Options:
        return Options.parse({name: getattr(self, name) for name in self._option_names})

    def _cluster(self, data: Data, options: Options) -> Clustering:
        """Run the algorithm, and set the fitted attributes that only this class has."""
        raise NotImplementedError

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Cluster the rows of X. `y` is ignored."""
        options = self._options()
        data = read_data(X, options, sample_weight)
        names = feature_names(data.columns)
        self._adopt(self._cluster(data, options), names)
        return self

    def _adopt(self, result: Clustering, names: Array | None) -> None:
        self._set_centers(result.centers, names)
        self.labels_ = result.labels
        self.inertia_ = result.inertia
        self.n_iter_ = result.n_iter
        self.stop_reason_ = result.stop_reason
        self.history_ = result.history

    def _set_centers(self, centers: Array, names: Array | None) -> None:
        self.cluster_centers_ = centers
        self.n_features_in_ = centers.shape[1]
        self.scaling_ = None
        if names is not None:
            self.feature_names_in_ = names
        elif hasattr(self, "feature_names_in_"):
            del self.feature_names_in_

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> Labels:
        """Cluster the rows of X, and return their labels."""
        return self.fit(X, sample_weight=sample_weight).labels_

    def fit_transform(self, X: Any, y: Any = None, sample_weight: Any = None) -> Array:
        """Cluster the rows of X, and return the distance from each to each centre."""
        return self.fit(X, sample_weight=sample_weight).transform(X)

    def predict(self, X: Any) -> Labels:
        """The int32 index of each row's nearest centre; ties go to the lowest."""
        return self._on_dask(X).labels() if is_dask(X) else nearest(*self._read(X))

    def transform(self, X: Any) -> Array:
        """The distance from each row to each centre."""
        return self._on_dask(X).all_distances() if is_dask(X) else all_distances(*self._read(X))

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Minus the objective of the rows at their nearest centres."""
        if is_dask(X):
            return -self._on_dask(X).total_cost(sample_weight)
        return -total_cost(*self._read(X, sample_weight))

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "cluster_centers_")

    def _measure(self) -> tuple[Array, Options]:
        """The centres as they are now, and the options to measure rows against them with."""
        if not hasattr(self, "cluster_centers_"):
            raise NotFittedError(
                f"This {type(self).__name__} instance is not fitted yet. Call 'fit' with "
                "appropriate arguments before using this estimator."
            )
        options = _measuring(self.metric, self.p, self.n_threads)
        names = vars(self).get("feature_names_in_")
        return read_centers(
            self.cluster_centers_, None, names, options, "cluster_centers_"
        ), options

    def _read(self, X: Any, sample_weight: Any = None) -> tuple[Data, Array, Options]:
        """New rows, checked against those of the fit, with what `_measure` returns."""
        centers, options = self._measure()
        scaled = self.scaling_ is not None
        data = read_data(X, DEFAULT if scaled else options, sample_weight, dense=scaled)
        self._check_columns(data.columns, data.rows.d, centers.shape[1])
        if self.scaling_ is not None:
            data = standardized(data, *self.scaling_, options)
        return data, centers, options

    def _on_dask(self, X: Any) -> Measure:
        """What `_read` is to rows in this process."""
        from ._dask import Measure, read_chunks

        centers, options = self._measure()
        chunks = read_chunks(X)
        self._check_columns(chunks.columns, chunks.d, centers.shape[1])
        return Measure(chunks, centers, options, self.scaling_)

    def _check_columns(self, columns: Any, d: int, fitted_d: int) -> None:
        fitted = getattr(self, "feature_names_in_", None)
        if fitted is not None or columns is not None:
            given, name = feature_names(columns), type(self).__name__
            if fitted is not None and given is not None:
                check_names(fitted, given)
            elif fitted is not None:
                message = f"X does not have valid feature names, but {name} was fitted with"
                warn(f"{message} feature names", UserWarning)
            elif given is not None:
                message = f"X has feature names, but {name} was fitted without feature names"
                warn(message, UserWarning)
        if d != fitted_d:
            raise ValueError(
                f"X has {d} features, but {type(self).__name__} is expecting {fitted_d} features "
                "as input."
            )

    @classmethod
    def from_centers(cls, centers: Any, **options: Any) -> Self:
        """A model that predicts with a copy of these centres, and a frame's column names."""
        given = read_data(centers, DEFAULT, name="centers")
        k = given.rows.n
        model = cls(**{"n_clusters": k, **options})
        if model.n_clusters != k:
            raise ValueError(f"There are {k} centers, but n_clusters={model.n_clusters!r}.")
        copy = read_start(centers, k, given, model._options(), "centers")
        model._set_centers(copy, feature_names(given.columns))
        return model

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to one .npz file, whole or not at all. `load` reads it."""
        from ._storage import save

        save(self, path)
