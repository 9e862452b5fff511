"""What all estimators share: options in, fitted attributes out, and the use of the centres."""

from __future__ import annotations

import os
from dataclasses import dataclass, fields
from functools import lru_cache, partial
from inspect import cleandoc
from typing import TYPE_CHECKING, Any, ClassVar, Self, TypeVar, dataclass_transform, get_args

from .._core.data import Data, read_data, read_scaled
from .._core.predict import all_distances, nearest, total_cost
from .._core.reporting import warn
from .._core.results import Clustering, Iteration, StopReason
from .._data.arrays import is_dask
from .._data.centers import read_centers, read_start
from .._data.columns import check_names, feature_names
from .._data.metrics import metric_of
from .._data.options import Iterating, Measuring, Options, explained, options_of, parse
from .._data.rules import AMOUNT, COUNT, Rule, one_of
from .._data.scaling import Scaling
from .._data.types import Array, Count, Doubles, Labels
from .sklearn_base import NotFittedError, Parent

if TYPE_CHECKING:
    from .._dask import LazyPass

M = TypeVar("M", bound="Model")

_ATTRIBUTES = """\
cluster_centers_: The centres. You may replace them, or change them in place.
labels_: Each row's nearest centre; under size limits, the cheapest labels that keep to them.
inertia_: The weighted cost of those labels.
n_iter_, stop_reason_, history_: How the fit went.
n_features_in_, feature_names_in_: The number of columns, and a frame's names for them.
scaling_: None, or the (mean, scale) that are applied to new rows first."""


@dataclass_transform(eq_default=False)
def estimator(cls: type[M]) -> type[M]:
    """Make a public estimator. Its parameters are its own fields, and those of its option groups.

    The class keeps the defaults, so a pickle from before an option existed has that one too.
    """
    cls = dataclass(eq=False, repr=False)(cls)
    cls.__module__, cls._kind = "kmeans_core", cls.__name__
    cls._parameters = tuple(each.name for each in fields(cls) if each.init)
    cls.__doc__ = (
        f"{cleandoc(cls.__doc__ or '')}\n\nParameters:\n\n{explained(cls)}\n\n"
        f"Attributes after a fit:\n\n{_ATTRIBUTES}"
    )
    return cls


@lru_cache(maxsize=32, typed=True)
def _measuring(metric: str, p: float | None, n_threads: int | None) -> Measuring:
    return parse(Measuring, {"metric": metric, "p": p, "n_threads": n_threads})


class Model(Parent, Iterating):
    """An estimator whose fit ends in centres. A subclass implements `_cluster`.

    scikit-learn's validation is not used: it costs many times what a small call does. Nothing is
    derived from the centres and kept, so they may be replaced or changed in place.
    """

    n_clusters: Count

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
    # The fitted numbers, strings and arrays that `save` keeps where the model has them, and what
    # `load` asks of each.
    _saved: ClassVar[dict[str, Rule]] = {
        "inertia_": AMOUNT,
        "n_iter_": COUNT,
        "stop_reason_": one_of(*get_args(StopReason)),
    }

    def _options(self) -> Options:
        return options_of(self, Options)

    @property
    def _units(self) -> Scaling | None:
        """How the centres' units differ from the data's."""
        return None if self.scaling_ is None else Scaling(*self.scaling_)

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

    def _centers_and_options(self) -> tuple[Array, Measuring]:
        """The centres as they are now, and the options to measure rows against them with."""
        if not hasattr(self, "cluster_centers_"):
            raise NotFittedError(
                f"This {type(self).__name__} instance is not fitted yet. Call 'fit' with "
                "appropriate arguments before using this estimator."
            )
        options = _measuring(self.metric, self.p, self.n_threads)
        names, metric = vars(self).get("feature_names_in_"), metric_of(options.metric, options.p)
        return read_centers(self.cluster_centers_, None, names, metric, "cluster_centers_"), options

    def _read(self, X: Any, sample_weight: Any = None) -> tuple[Data, Array, Measuring]:
        """New rows, checked against those of the fit, with what `_centers_and_options` returns."""
        centers, options = self._centers_and_options()
        if self.scaling_ is None:
            data = read_data(X, options, sample_weight, one_pass=True)
        else:
            data = read_scaled(Scaling(*self.scaling_), centers.shape[1], X, options, sample_weight)
        self._check_columns(data.columns, data.rows.d, centers.shape[1])
        return data, centers, options

    def _on_dask(self, X: Any) -> LazyPass:
        """What `_read` is to rows in this process."""
        from .._dask import LazyPass, read_chunks

        centers, options = self._centers_and_options()
        chunks = read_chunks(X)
        self._check_columns(chunks.columns, chunks.d, centers.shape[1])
        if (units := self._units) is None:
            return LazyPass(chunks, centers, options)
        return LazyPass(
            chunks.in_float64(), centers, options, partial(read_scaled, units, chunks.d)
        )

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
        given = read_data(centers, Measuring(), name="centers")
        k = given.rows.n
        model = cls(**{"n_clusters": k, **options})
        if model.n_clusters != k:
            raise ValueError(f"There are {k} centers, but n_clusters={model.n_clusters!r}.")
        checked = model._options()
        copy = read_start(centers, k, given, metric_of(checked.metric, checked.p), "centers")
        model._set_centers(copy, feature_names(given.columns))
        return model

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to one .npz file, whole or not at all. `load` reads it."""
        from .storage import save

        save(self, path)
