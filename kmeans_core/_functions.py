"""The public functions."""

from __future__ import annotations

from typing import Any, Literal, overload

import numpy as np

from ._arrays import is_dask
from ._backend import kernels
from ._engine import LocalEngine
from ._fit import check_n_clusters, fit
from ._input import read_centers, read_data
from ._options import FLAG, Options, ParameterError, RandomDraws, integer
from ._predict import nearest
from ._result import Clustering
from ._seeding import plusplus_rows
from ._types import Array, Doubles, Indices, Labels

_NO_OPTIONS = Options()
_TRIALS = integer(1, 2**16).or_else(None)


def kmeans(X: Any, n_clusters: int, *, sample_weight: Any = None, **options: Any) -> Clustering:
    """Cluster the rows of X.

    The options are those of `KMeans`: scikit-learn's `init`, `n_init`, `max_iter`, `tol`,
    `verbose` and `random_state`; and `metric`, `p`, `stop`, `empty`, `refine`, `max_samples`,
    `history`, `callback` and `n_threads`.
    """
    parsed = Options.parse(options)
    if is_dask(X):
        from . import _dask

        return _dask.fit(X, n_clusters, sample_weight, parsed)
    return fit(read_data(X, parsed, sample_weight), n_clusters, parsed)


@overload
def assign(
    X: Any,
    centers: Any,
    *,
    return_distances: Literal[False] = False,
    out: Labels | None = None,
    **options: Any,
) -> Labels: ...
@overload
def assign(
    X: Any,
    centers: Any,
    *,
    return_distances: Literal[True],
    out: Labels | tuple[Labels, Doubles] | None = None,
    **options: Any,
) -> tuple[Labels, Doubles]: ...
def assign(
    X: Any,
    centers: Any,
    *,
    return_distances: bool = False,
    out: Labels | tuple[Labels, Doubles] | None = None,
    **options: Any,
) -> Labels | tuple[Labels, Doubles]:
    """The int32 index of each row's nearest centre; ties go to the lowest.

    With `return_distances`, the pair of those and the float64 distances. `out` is the array, or
    the pair of arrays, to write to. The options are `metric`, `p` and `n_threads`.
    """
    if options and (extra := options.keys() - {"metric", "p", "n_threads"}):
        raise ParameterError(f"assign() has no option {min(extra)}={options[min(extra)]!r}.")
    if return_distances is not False:
        FLAG.check("return_distances", return_distances)
    parsed = Options.parse(options) if options else _NO_OPTIONS
    if is_dask(X):
        from . import _dask

        return _dask.assign(X, centers, return_distances, out, parsed)
    data = read_data(X, parsed)
    centers = read_centers(centers, data.d, data.columns, parsed)
    if out is None and not return_distances:
        return nearest(data, centers, parsed)
    labels, distances = out if isinstance(out, tuple) and return_distances else (out, None)
    inputs = [data.source.data if data.rows.sparse else data.source, centers]
    if labels is not None:
        labels = _check_out(labels, np.int32, data.rows.n, inputs)
        inputs.append(labels)
    if not return_distances:
        return nearest(data, centers, parsed, labels)
    if distances is None:
        distances = np.empty(data.rows.n)
    distances = _check_out(distances, np.float64, data.rows.n, inputs)
    return nearest(data, centers, parsed, labels, distances), distances


def _check_out(out: Any, dtype: type, n: int, inputs: list[Array]) -> Array:
    wanted = f"out must be a writable, contiguous {dtype.__name__} array of shape {(n,)}"
    if not isinstance(out, np.ndarray):
        raise ParameterError(f"{wanted}. Got a {type(out).__name__}.")
    if out.dtype != dtype or out.shape != (n,) or not out.flags.carray:
        raise ParameterError(
            f"{wanted}. Got {out.dtype} of shape {out.shape}, with strides {out.strides} and "
            f"writeable={out.flags.writeable}."
        )
    if any(np.may_share_memory(out, array) for array in inputs):
        raise ParameterError("out must not overlap X, centers or the other output.")
    return out


def kmeans_plusplus(
    X: Any,
    n_clusters: int,
    *,
    sample_weight: Any = None,
    x_squared_norms: Any = None,
    random_state: Any = None,
    n_local_trials: int | None = None,
) -> tuple[Array, Indices]:
    """Starting centres by k-means++, and the indices of their rows, as in scikit-learn.

    Each round keeps the best of `n_local_trials` candidates: 2 + ln k by default, and 1 for the
    plain method. `x_squared_norms` is not needed, and only its length is checked.
    """
    options = Options.parse({"random_state": random_state})
    trials = _TRIALS.check("n_local_trials", n_local_trials)
    data = read_data(X, options, sample_weight)
    check_n_clusters(n_clusters, data.rows.n)
    if x_squared_norms is not None and np.shape(x_squared_norms)[:1] != (data.rows.n,):
        raise ValueError(
            f"The length of x_squared_norms {np.size(x_squared_norms)} should be equal to the "
            f"length of n_samples {data.rows.n}."
        )
    k = int(n_clusters)
    try:
        with RandomDraws(random_state) as random:
            chosen = plusplus_rows(LocalEngine(data, k, options), k, random, trials)
    except kernels.CostError as error:
        raise data.explain(error) from None
    return data.as_centers(chosen), chosen
