"""X with a `Clustering`, an estimator or plain labels, in one form."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._core.backend import kernels
from .._core.data import Data, read_data
from .._data.arrays import is_sparse, read_table, widened
from .._data.options import Measuring, parse
from .._data.scaling import Scaling
from .._data.types import Array, Labels
from .._methods.groups import Groups, read_labels


@dataclass(frozen=True)
class Clustered:
    X: Any  # an array or CSR matrix
    columns: list[str]
    labels: Labels
    names: list[str]  # of the clusters
    centers: Array  # in the result's units
    units: Scaling | None  # how those differ from X's
    options: Measuring

    @property
    def is_cosine(self) -> bool:
        return self.options.metric == "cosine"

    def measured(self) -> Any:
        """The rows in the result's units."""
        return self.units.apply(self.X) if self.units else self.X

    def unit_rows(self) -> Any:
        rows = self.measured()
        factors = read_data(rows, Measuring()).rows.normalized(kernels.Team(1))[1][:, None]
        return rows.multiply(factors).tocsr() if is_sparse(rows) else rows * factors

    def drawn(self, centers: Array) -> Array:
        """Centres in the space in which the rows are drawn."""
        if self.is_cosine:
            return np.asarray(centers / np.linalg.norm(centers, axis=1, keepdims=True).clip(1e-30))
        return self.units.undo(centers) if self.units else centers


def read_clustered(
    X: Any,
    result: Any,
    columns: Sequence[str] | None = None,
    metric: str | None = None,
    p: float | None = None,
) -> Clustered:
    predicted = result.predict(X) if hasattr(result, "predict") else None
    X, own_columns = (X.tocsr(), None) if is_sparse(X) else read_table(X, "X")
    X, columns = widened(X), own_columns if columns is None else columns
    columns = [f"column {i + 1}" for i in range(X.shape[1])] if columns is None else columns
    if len(columns) != X.shape[1]:
        raise ValueError(f"columns has {len(columns)} names, but X has {X.shape[1]} columns")
    columns = list(map(str, columns))
    # A frame of labels may have a column of any name, but its class has no such attribute.
    if predicted is None and not hasattr(type(result), "history"):
        options = parse(Measuring, {"metric": metric or "euclidean", "p": p})
        distinct, labels = read_labels(result, X.shape[0])
        centers = _centers(read_data(X, options), labels, len(distinct))
        return Clustered(X, columns, labels, list(map(str, distinct)), centers, None, options)
    labels = np.asarray(result.labels if predicted is None else predicted)
    centers = result.centers if predicted is None else result.cluster_centers_
    if X.shape != (len(labels), centers.shape[1]):
        raise ValueError(
            f"X has shape {X.shape}, but the result is for {(len(labels), centers.shape[1])}"
        )
    if metric is None:
        metric, p = getattr(result, "metric", None), getattr(result, "p", p)
        metric = metric or ("cosine" if _are_directions(X, labels, centers) else "euclidean")
    options = parse(Measuring, {"metric": metric, "p": p})
    names, units = list(map(str, range(len(centers)))), getattr(result, "_units", None)
    return Clustered(X, columns, labels, names, centers, units, options)


def _centers(data: Data, labels: Labels, k: int) -> Array:
    with data.explaining():
        centers = Groups(data, labels, k, kernels.Team(1)).centers()
        if not np.isfinite(centers).all():
            raise kernels.NonFiniteError
    return centers


def _are_directions(X: Any, labels: Labels, centers: Array) -> bool:
    """A `Clustering` does not name its metric. Cosine's centres have length 1, and are no means."""
    if not np.allclose(np.linalg.norm(centers, axis=1), 1, rtol=1e-6):
        return False
    means = _centers(read_data(X, Measuring()), labels, len(centers))
    return not np.allclose(means, centers, atol=1e-6)
