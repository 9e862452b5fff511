"""Fitting and predicting: from a table and the flags to an outcome."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

import kmeans_core

from .._core.backend import kernels
from .._core.data import read_data
from .._core.results import Clustering, Iteration
from .._data.options import NAMED_INITS, Limiting, Measuring, Options, parse
from .._data.scaling import Scaling
from .._data.types import Array, Doubles, Labels
from .._methods.choose_k import Choice
from .._methods.groups import costs_at
from .._methods.summary_table import Summary
from . import vectors
from .columns import Matrix, find_columns, listed, to_matrix
from .numbering import by_size
from .reading import Format, InputTable, read_table


@dataclass(frozen=True)
class Outcome:
    """A table's clusters. The plots take it as they would a `Clustering`."""

    table: InputTable
    matrix: Matrix
    X: Array  # the matrix in scaled units
    labels: Labels
    centers: Array  # in scaled units
    _units: Scaling | None
    options: dict[str, Any]
    fit: Clustering | None = None
    choice: Choice | None = None

    @property
    def history(self) -> tuple[Iteration, ...] | None:
        return self.fit.history if self.fit else None

    @property
    def metric(self) -> str:
        return self._measuring.metric

    @property
    def p(self) -> float | None:
        return self._measuring.p

    @property
    def _measuring(self) -> Measuring:
        return parse(Measuring, _only(Measuring, self.options))

    @cached_property
    def summary(self) -> Summary:
        """With the centres in the file's units."""
        summary = kmeans_core.summarize(
            self.X,
            self.labels,
            centers=self.centers,
            columns=self.matrix.names,
            sample_weight=self.matrix.weights,
            **_only(Measuring, self.options),
        )
        return replace(summary, centers=self.unscaled(summary.centers))

    def distances(self) -> Doubles:
        """From each row to its cluster's centre, in scaled units."""
        data = read_data(self.X, self._measuring)
        costs = costs_at(data, self.labels, self.centers, kernels.Team(1))
        data.metric.to_distances(costs)
        return costs

    def unscaled(self, centers: Array) -> Array:
        return self._units.undo(centers) if self._units else centers

    def for_table(self, values: Array) -> Array:
        """A value for each row of the table, with -1 for those that were skipped."""
        if self.matrix.kept is None:
            return values
        every = np.full(len(self.matrix.kept), -1, values.dtype)
        every[self.matrix.kept] = values
        return every


def _only(group: type[Measuring], options: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if name in group.__dataclass_fields__}


def shows_progress(asked: SimpleNamespace) -> bool:
    return sys.stderr.isatty() if asked.verbose is None else bool(asked.verbose)


def fit_options(asked: SimpleNamespace) -> dict[str, Any]:
    """The library's options that differ from their defaults, checked before any file is read."""
    given = vars(asked) | {
        "verbose": shows_progress(asked),
        "history": asked.history or bool(asked.plot_history),
        "refine": asked.refine and (asked.effort or True),
        "fixed": None,  # a file, to be read with the table's columns
    }
    if not NAMED_INITS.holds(asked.init):
        if not Path(asked.init).exists():
            raise ValueError(f"--init must be a file or {NAMED_INITS.wanted}, not {asked.init!r}")
        del given["init"]
    if (asked.plot_scores or _search(asked)) and (asked.k or "init" not in given):
        raise ValueError("--min-k, --max-k, --criterion and --plot-scores cannot go with a given k")
    defaults = {option.name: option.default for option in fields(Options)}
    options = {
        name: given[name] for name in defaults if given.get(name, defaults[name]) != defaults[name]
    }
    constrained = parse(Options, options).limits or asked.fixed
    if constrained and not asked.k and "init" in given:
        raise ValueError("--size-min, --size-max, --balanced and --fixed need -k")
    return options


def _search(asked: SimpleNamespace) -> dict[str, Any]:
    given = {"min_k": asked.min_k, "max_k": asked.max_k, "criterion": asked.criterion}
    return {name: value for name, value in given.items() if value is not None}


def fit(table: InputTable, asked: SimpleNamespace, options: dict[str, Any]) -> Outcome:
    columns = find_columns(table, asked.columns)
    matrix = to_matrix(table, columns, asked.drop_missing, *_set_aside(table, asked))
    scaling = _standardization(matrix) if asked.standardize else None
    X, k, choice = _scaled(matrix.X, scaling), asked.k, None
    options, n_fixed = dict(options), 0
    if asked.fixed:
        options["fixed"] = _scaled(_read_centers("--fixed", asked.fixed, matrix.names), scaling)
        n_fixed = len(options["fixed"])
    if has_start := not NAMED_INITS.holds(asked.init):
        options["init"] = _scaled(_read_centers("--init", Path(asked.init), matrix.names), scaling)
        k = k or n_fixed + len(options["init"])
    if k is None:
        choice = kmeans_core.choose_k(X, sample_weight=matrix.weights, **_search(asked), **options)
        result = choice.clustering
    elif k > len(X):
        raise ValueError(f"{k} clusters need at least {k} rows, but the file has {len(X)}")
    else:
        result = kmeans_core.kmeans(X, k, sample_weight=matrix.weights, **options)
    limits = parse(Limiting, _only(Limiting, options))
    # Where the user has told clusters apart by their numbers, they keep them.
    has_own_limits = isinstance(asked.size_min, list) or isinstance(asked.size_max, list)
    if asked.renumber and not (has_start or has_own_limits):
        result = by_size(X, result, matrix.weights, n_fixed, limits)
    return Outcome(
        table, matrix, X, result.labels, result.centers, scaling, options, result, choice
    )


def _set_aside(table: InputTable, asked: SimpleNamespace) -> tuple[list[str], str | None]:
    """The columns of --exclude, and that of --weights."""
    weights = find_columns(table, [asked.weights] if asked.weights else [])
    if len(weights) > 1:
        raise ValueError(f"--weights takes one column, not {listed(weights)}")
    return find_columns(table, asked.exclude), next(iter(weights), None)


def _standardization(matrix: Matrix) -> Scaling:
    X, weights = matrix.X, matrix.weights
    with np.errstate(all="ignore"):
        if weights is None:
            mean, scale = X.mean(0, dtype=np.float64), X.std(0, dtype=np.float64)
        else:
            X, weights = X[weights > 0], weights[weights > 0]
            mean = np.average(X, 0, weights)
            scale = np.sqrt(np.average(np.square(X - mean), 0, weights))
    scale[X.min(0) == X.max(0)] = 1  # A constant column's deviation is only rounding error.
    if not (usable := np.isfinite(scale) & (scale > 0)).all():
        raise ValueError(f"column {matrix.names[usable.argmin()]} is too large or small to square")
    return Scaling(mean, scale)


def _scaled(X: Array, scaling: Scaling | None) -> Array:
    return scaling.apply(X) if scaling else X


def _read_centers(flag: str, path: Path, names: list[str]) -> Array:
    try:
        return _matching(read_table(path, Format()), names, len(names), False).X
    except ValueError as error:
        raise ValueError(f"{flag} {path}: {error}") from error


def save(outcome: Outcome, path: Path) -> None:
    """Write a model that `kmeans_core.load` reads."""
    model = kmeans_core.KMeans.from_centers(outcome.centers, metric=outcome.metric, p=outcome.p)
    model.scaling_ = outcome._units
    if outcome.table.header or outcome.matrix.names != outcome.table.names:
        model.feature_names_in_ = np.array(outcome.matrix.names, dtype=object)
    model.save(path)


def predict(table: InputTable, asked: SimpleNamespace) -> Outcome:
    model = kmeans_core.load(asked.model)
    centers, scaling = model.cluster_centers_, model._units
    names = find_columns(table, asked.columns) or list(getattr(model, "feature_names_in_", []))
    matrix = _matching(
        table, names, centers.shape[1], asked.drop_missing, *_set_aside(table, asked)
    )
    X = _scaled(matrix.X, scaling)
    options: dict[str, Any] = _only(Limiting, vars(asked))
    options |= {"metric": model.metric, "p": model.p}
    labels = kmeans_core.assign(X, centers, sample_weight=matrix.weights, **options)
    return Outcome(table, matrix, X, labels, centers, scaling, options)


def _matching(
    table: InputTable,
    names: list[str],
    count: int,
    drop_missing: bool,
    excluded: Sequence[str] = (),
    weights: str | None = None,
) -> Matrix:
    """The columns `names`; or where either side has no names, `count` columns in their order."""
    wholes = (name if name in table.positions else vectors.whole_name(name) for name in names)
    names = list(dict.fromkeys(wholes))
    folded = {name.casefold(): name for name in table.names}
    names = [
        name if name in table.positions else folded.get(name.casefold(), name) for name in names
    ]
    absent = [name for name in names if name not in table.positions]
    if absent and table.header:
        raise ValueError(
            f"no column {listed(absent)}; the file has {listed(table.names)} (see --columns)"
        )
    matrix = to_matrix(table, [] if absent else names, drop_missing, excluded, weights)
    if len(matrix.names) != count:
        raise ValueError(
            f"expected {count} columns of numbers, but found {len(matrix.names)}: "
            f"{listed(matrix.names)} (see --columns)"
        )
    if absent:
        table.notes.append(f"the file has no header, so its columns are taken as {listed(names)}")
    return matrix
