"""The public functions."""

from __future__ import annotations

from collections.abc import Sequence
from inspect import cleandoc
from typing import Any, Literal, Unpack, overload

import numpy as np

from ._core.backend import build_info
from ._core.data import Data, read_data
from ._core.engine import LocalEngine
from ._core.plan import plan_for
from ._core.predict import nearest, nearest_few, nearest_shape
from ._core.results import Clustering, Clusterings
from ._data.arrays import is_dask
from ._data.centers import read_centers
from ._data.draws import RandomDraws
from ._data.options import FullFitting, Limiting, Measuring, Options, explained, parse, refuse
from ._data.rules import FLAG, ParameterError, integer
from ._data.types import Array, Count, Doubles, Indices, Labels
from ._keywords import FittingKeywords, LimitingKeywords, MeasuringKeywords
from ._methods.choose_k import Choice, choose
from ._methods.fit import check_n_clusters, fit
from ._methods.limits import share_out
from ._methods.many import fit_many
from ._methods.seeding import plusplus_rows
from ._methods.silhouette import checked_silhouettes, mean
from ._methods.summary import summary_of
from ._methods.summary_table import Summary

_NO_OPTIONS = Limiting()
_TRIALS = integer(1, 2**16).or_else(None)


def kmeans(
    X: Any, n_clusters: Count, *, sample_weight: Any = None, **options: Unpack[FittingKeywords]
) -> Clustering:
    """Cluster the rows of X: an array, a frame, a sparse matrix or a Dask collection.

    >>> result = kmeans([[0, 0], [0, 2], [9, 1]], 2, random_state=0)
    >>> result.centers.tolist(), result.labels.tolist(), result.inertia
    ([[0.0, 1.0], [9.0, 1.0]], [0, 0, 1], 2.0)
    """
    parsed = parse(Options, options)
    if is_dask(X):
        from . import _dask

        return _dask.fit(X, n_clusters, sample_weight, parsed)
    return fit(read_data(X, parsed, sample_weight), n_clusters, parsed)


def kmeans_many(
    problems: Any,
    n_clusters: Count,
    sample_weight: Any = None,
    **options: Unpack[FittingKeywords],
) -> Clusterings:
    """What a loop of `kmeans` gives, bit for bit, with the problems spread over the cores.

    `problems` is a 3-D array, or a list of tables of one width. `sample_weight` has an entry for
    each problem, and so may `init`. `history` and `callback` are refused.

    >>> result = kmeans_many([[[0], [2], [9]], [[1], [5], [7]]], 2, refine=True)
    >>> result.centers.tolist(), result.inertia.tolist()
    ([[[1.0], [9.0]], [[1.0], [6.0]]], [2.0, 2.0])
    """
    return fit_many(problems, n_clusters, sample_weight, parse(Options, options))


@overload
def k_means(
    X: Any,
    n_clusters: Count,
    *,
    sample_weight: Any = None,
    return_n_iter: Literal[False] = False,
    **options: Unpack[FittingKeywords],
) -> tuple[Array, Labels, float]: ...
@overload
def k_means(
    X: Any,
    n_clusters: Count,
    *,
    sample_weight: Any = None,
    return_n_iter: Literal[True],
    **options: Unpack[FittingKeywords],
) -> tuple[Array, Labels, float, int]: ...
@overload
def k_means(
    X: Any,
    n_clusters: Count,
    *,
    sample_weight: Any = None,
    return_n_iter: bool,
    **options: Unpack[FittingKeywords],
) -> Any: ...
def k_means(
    X: Any,
    n_clusters: Count,
    *,
    sample_weight: Any = None,
    return_n_iter: bool = False,
    **options: Unpack[FittingKeywords],
) -> tuple[Array, Labels, float] | tuple[Array, Labels, float, int]:
    """`kmeans` with scikit-learn's result: centres, labels, inertia and, if asked, iterations."""
    FLAG.check("return_n_iter", return_n_iter)
    result = kmeans(X, n_clusters, sample_weight=sample_weight, **options)
    found = result.centers, result.labels, result.inertia
    return (*found, result.n_iter) if return_n_iter else found


def choose_k(
    X: Any,
    *,
    min_k: int = 1,
    max_k: int | None = None,
    criterion: Literal["elbow", "silhouette", "calinski_harabasz"] = "elbow",
    sample_weight: Any = None,
    **options: Unpack[FittingKeywords],
) -> Choice:
    """Find the number of clusters in X.

    Every k from `min_k` to `max_k` is scored; by default up to a fifth of the rows, and at most
    128. A warning says when the best k may lie beyond that. The default `criterion` takes a clear
    "elbow" of the inertia, and the choice is then `firm`. Failing that, it takes a small k with a
    good silhouette, or 1 if the rows look like one Gaussian or an evenly filled box. The others are
    the plain "silhouette" (of at most 2,000 rows) and "calinski_harabasz", which start at 2.

    The search reads `max_samples` rows; if that is unset, 50,000, or down to 10,000 wide ones. The
    options are those of `kmeans`, but for `init`, `n_init`, `fixed` and the size limits. `metric`,
    `p`, `verbose` and `n_threads` also apply to the search; the others only to the last fit.
    """
    return choose(X, min_k, max_k, criterion, sample_weight, parse(Options, options))


@overload
def assign(
    X: Any,
    centers: Any,
    *,
    n_nearest: int | None = None,
    sample_weight: Any = None,
    return_distances: Literal[False] = False,
    out: Labels | None = None,
    **options: Unpack[LimitingKeywords],
) -> Labels: ...
@overload
def assign(
    X: Any,
    centers: Any,
    *,
    n_nearest: int | None = None,
    sample_weight: Any = None,
    return_distances: Literal[True],
    out: Labels | tuple[Labels, Doubles] | None = None,
    **options: Unpack[LimitingKeywords],
) -> tuple[Labels, Doubles]: ...
@overload
def assign(
    X: Any,
    centers: Any,
    *,
    n_nearest: int | None = None,
    sample_weight: Any = None,
    return_distances: bool,
    out: Labels | tuple[Labels, Doubles] | None = None,
    **options: Unpack[LimitingKeywords],
) -> Any: ...
def assign(
    X: Any,
    centers: Any,
    *,
    n_nearest: int | None = None,
    sample_weight: Any = None,
    return_distances: bool = False,
    out: Labels | tuple[Labels, Doubles] | None = None,
    **options: Unpack[LimitingKeywords],
) -> Labels | tuple[Labels, Doubles]:
    """The int32 index of each row's nearest centre; ties go to the lowest.

    With `return_distances`, the pair of those and the float64 distances. `out` is the array, or
    the pair of arrays, to write to. With limits, the labels are the cheapest that keep to them,
    and `sample_weight` says how much of a limit each row takes. With `n_nearest`, each row gets
    that many centres, nearest first.

    >>> assign([[1, 5], [13, 6]], [[10, 2], [1, 2]]).tolist()
    [1, 0]
    """
    if return_distances is not False:
        FLAG.check("return_distances", return_distances)
    parsed = parse(Limiting, options) if options else _NO_OPTIONS
    limits = parsed.limits if options else []
    if n_nearest is not None:
        refuse("n_nearest", limits, "limits give a row one cluster")
    if is_dask(X):
        from . import _dask

        refuse("Dask", limits, "the rows must be in one process")
        return _dask.assign(X, centers, n_nearest, return_distances, out, parsed)
    data = read_data(X, parsed, sample_weight, one_pass=not limits)
    centers = read_centers(centers, data.rows.d, data.columns, data.metric)
    if out is None and not (return_distances or limits) and n_nearest is None:
        return nearest(data, centers, parsed)
    shape = (data.n, *nearest_shape(n_nearest, len(centers)))
    find = share_out if limits else nearest if n_nearest is None else nearest_few
    labels, distances = outputs(out, return_distances, shape, data, centers)
    labels = find(data, centers, parsed, labels, distances)
    return labels if distances is None else (labels, distances)


def outputs(
    out: Any, return_distances: bool, shape: tuple[int, ...], data: Data, centers: Array
) -> tuple[Labels, Doubles | None]:
    """The arrays for labels and distances: the caller's, checked, or new ones."""
    labels, distances = out if isinstance(out, tuple) and return_distances else (out, None)
    inputs = [data.source.data if data.rows.sparse else data.source, centers]
    labels = _output(labels, np.int32, shape, inputs)
    if not return_distances:
        return labels, None
    return labels, _output(distances, np.float64, shape, [*inputs, labels])


def _output(out: Any, dtype: type, shape: tuple[int, ...], inputs: list[Array]) -> Array:
    if out is None:
        return np.empty(shape, dtype)
    wanted = f"out must be a writable, contiguous {dtype.__name__} array of shape {shape}"
    if not isinstance(out, np.ndarray):
        raise ParameterError(f"{wanted}. Got a {type(out).__name__}.")
    if out.dtype != dtype or out.shape != shape or not out.flags.carray:
        raise ParameterError(
            f"{wanted}. Got {out.dtype} of shape {out.shape}, with strides {out.strides} and "
            f"writeable={out.flags.writeable}."
        )
    if any(np.may_share_memory(out, array) for array in inputs):
        raise ParameterError("out must not overlap X, centers or the other output.")
    return out


def kmeans_plusplus(
    X: Any,
    n_clusters: Count,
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
    options = parse(Options, {"random_state": random_state})
    trials = _TRIALS.check("n_local_trials", n_local_trials)
    data = read_data(X, options, sample_weight)
    check_n_clusters(n_clusters, data.n)
    if x_squared_norms is not None and np.shape(x_squared_norms)[:1] != (data.n,):
        raise ValueError(
            f"The length of x_squared_norms {np.size(x_squared_norms)} should be equal to the "
            f"length of n_samples {data.n}."
        )
    k = int(n_clusters)
    with data.explaining(), RandomDraws(random_state) as random:
        chosen = plusplus_rows(LocalEngine(data, k, options), k, random, trials)
    return data.as_centers(chosen), chosen


def summarize(
    X: Any,
    labels: Any,
    *,
    centers: Any = None,
    columns: Sequence[str] | None = None,
    sample_weight: Any = None,
    sample_size: int | Literal["auto"] | None = "auto",
    **options: Unpack[MeasuringKeywords],
) -> Summary:
    """Describe the clusters that `labels` make of X. Print the result, or show it in a notebook.

    `centers` are by default the best for the labels. `columns` names the columns, by default after
    a frame's. The silhouettes come from about `sample_size` rows: for "auto", 1,000 to 10,000 by
    the width of X; for None, all.

    >>> summary = summarize([[0, 0], [0, 2], [0, 3], [9, 1]], [0, 0, 0, 1])
    >>> summary.sizes.tolist(), summary.typical_rows.tolist(), round(summary.explained, 2)
    ([3, 1], [1, 3], 0.93)
    """
    parsed = parse(Measuring, options)
    return summary_of(X, labels, centers, columns, sample_weight, sample_size, parsed)


def silhouette_samples(X: Any, labels: Any, **options: Unpack[MeasuringKeywords]) -> Doubles:
    """Each row's silhouette, from -1 to 1, as in scikit-learn.

    It is (b - a) / max(a, b), where a is the row's mean distance to the others of its cluster, and
    b the least mean distance to another cluster. A row that is alone in its cluster gets 0.

    >>> silhouette_samples([[0], [1], [4]], ["a", "a", "b"]).round(2).tolist()
    [0.75, 0.67, 0.0]
    """
    return checked_silhouettes(X, labels, parse(Measuring, options))


def silhouette_score(
    X: Any,
    labels: Any,
    *,
    sample_size: int | None = None,
    random_state: Any = None,
    **options: Unpack[MeasuringKeywords],
) -> float:
    """The mean of `silhouette_samples`; with `sample_size`, among so many random rows."""
    seed = parse(Options, {"random_state": random_state}).random_state
    return mean(checked_silhouettes(X, labels, parse(Measuring, options), sample_size, seed))


def info(
    X: Any = None, n_clusters: int = 8, **options: Unpack[MeasuringKeywords]
) -> dict[str, Any]:
    """The version, the instruction set in use and those available, OpenMP and the threads.

    With X, also the "plan" by which a fit would find the nearest centres.
    """
    if X is None:
        return build_info()
    data = read_data(X, parse(Measuring, options))
    check_n_clusters(n_clusters, data.n)
    return build_info() | {"plan": plan_for(data, int(n_clusters))}


for function, group in (
    (kmeans, FullFitting),
    (kmeans_many, FullFitting),
    (k_means, FullFitting),
    (choose_k, FullFitting),
    (assign, Limiting),
    (summarize, Measuring),
    (silhouette_samples, Measuring),
    (silhouette_score, Measuring),
):
    function.__doc__ = f"{cleandoc(function.__doc__ or '')}\n\nOptions:\n\n{explained(group)}"
