"""Fitting and predicting: from a table and the flags to an outcome."""

import sys
from dataclasses import dataclass, field, fields
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

import kmeans_core

from .._core.results import Clustering, Iteration
from .._data.options import NAMED_INITS, Options, parse
from .._data.scaling import Scaling
from .._data.types import Array, Labels
from .._methods.choose_k import Choice
from .columns import Matrix, find_columns, listed, to_matrix
from .reading import Format, InputTable, read_table


@dataclass(frozen=True)
class Outcome:
    """A table's clusters. The plots take it as they would a `Clustering`."""

    table: InputTable
    matrix: Matrix
    labels: Labels
    centers: Array  # in scaled units
    _units: Scaling | None
    fit: Clustering | None = None
    options: dict[str, Any] = field(default_factory=dict)
    choice: Choice | None = None

    @property
    def history(self) -> tuple[Iteration, ...] | None:
        return self.fit.history if self.fit else None

    def unscaled(self, centers: Array) -> Array:
        return self._units.undo(centers) if self._units else centers

    def table_labels(self) -> Labels:
        """A label for each row of the table, with -1 for those that were skipped."""
        if self.matrix.kept is None:
            return self.labels
        labels = np.full(len(self.matrix.kept), -1, np.int32)
        labels[self.matrix.kept] = self.labels
        return labels


def shows_progress(asked: SimpleNamespace) -> bool:
    return sys.stderr.isatty() if asked.verbose is None else bool(asked.verbose)


def fit_options(asked: SimpleNamespace) -> dict[str, Any]:
    """The library's options that differ from their defaults, checked before any file is read."""
    given = vars(asked) | {
        "verbose": shows_progress(asked),
        "history": asked.history or bool(asked.plot_history),
        "refine": asked.refine and (asked.effort or True),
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
    parse(Options, options)
    return options


def _search(asked: SimpleNamespace) -> dict[str, Any]:
    given = {"min_k": asked.min_k, "max_k": asked.max_k, "criterion": asked.criterion}
    return {name: value for name, value in given.items() if value is not None}


def fit(table: InputTable, asked: SimpleNamespace, options: dict[str, Any]) -> Outcome:
    matrix = to_matrix(table, find_columns(table, asked.columns), asked.drop_missing)
    scaling = _standardization(matrix) if asked.standardize else None
    X, k, choice = _scaled(matrix.X, scaling), asked.k, None
    options = dict(options)
    if not NAMED_INITS.holds(asked.init):
        options["init"] = _scaled(_read_start(Path(asked.init), matrix.names), scaling)
        k = k or len(options["init"])
    if k is None:
        choice = kmeans_core.choose_k(X, **_search(asked), **options)
        result = choice.clustering
    elif k > len(X):
        raise ValueError(f"{k} clusters need at least {k} rows, but the file has {len(X)}")
    else:
        result = kmeans_core.kmeans(X, k, **options)
    return Outcome(table, matrix, result.labels, result.centers, scaling, result, options, choice)


def _standardization(matrix: Matrix) -> Scaling:
    X = matrix.X
    with np.errstate(all="ignore"):
        mean, scale = X.mean(0, dtype=np.float64), X.std(0, dtype=np.float64)
    scale[X.min(0) == X.max(0)] = 1  # A constant column's deviation is only rounding error.
    if not (usable := np.isfinite(scale) & (scale > 0)).all():
        raise ValueError(f"column {matrix.names[usable.argmin()]} is too large or small to square")
    return Scaling(mean, scale)


def _scaled(X: Array, scaling: Scaling | None) -> Array:
    return scaling.apply(X) if scaling else X


def _read_start(path: Path, names: list[str]) -> Array:
    try:
        return _matching(read_table(path, Format()), names, len(names), False).X
    except ValueError as error:
        raise ValueError(f"--init {path}: {error}") from error


def save(outcome: Outcome, path: Path) -> None:
    """Write a model that `kmeans_core.load` reads."""
    kept = {name: outcome.options[name] for name in ("metric", "p") if name in outcome.options}
    model = kmeans_core.KMeans.from_centers(outcome.centers, **kept)
    model.scaling_ = outcome._units
    if outcome.table.header or outcome.matrix.names != outcome.table.names:
        model.feature_names_in_ = np.array(outcome.matrix.names, dtype=object)
    model.save(path)


def predict(table: InputTable, asked: SimpleNamespace) -> Outcome:
    model = kmeans_core.load(asked.model)
    centers, scaling = model.cluster_centers_, model._units
    names = find_columns(table, asked.columns) or list(getattr(model, "feature_names_in_", []))
    matrix = _matching(table, names, centers.shape[1], asked.drop_missing)
    X = _scaled(matrix.X, scaling)
    labels = kmeans_core.assign(
        X, centers, metric=model.metric, p=model.p, n_threads=asked.n_threads
    )
    return Outcome(table, matrix, labels, centers, scaling)


def _matching(table: InputTable, names: list[str], count: int, drop_missing: bool) -> Matrix:
    """The columns `names`; or where either side has no names, `count` columns in their order."""
    folded = {name.casefold(): name for name in table.names}
    names = [
        name if name in table.positions else folded.get(name.casefold(), name) for name in names
    ]
    absent = [name for name in names if name not in table.positions]
    if absent and table.header:
        raise ValueError(
            f"no column {listed(absent)}; the file has {listed(table.names)} (see --columns)"
        )
    matrix = to_matrix(table, [] if absent else names, drop_missing)
    if len(matrix.names) != count:
        raise ValueError(
            f"expected {count} columns of numbers, but found {len(matrix.names)}: "
            f"{listed(matrix.names)} (see --columns)"
        )
    if absent:
        table.notes.append(f"the file has no header, so its columns are taken as {listed(names)}")
    return matrix
