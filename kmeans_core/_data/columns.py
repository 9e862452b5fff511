"""The names of columns, kept at a fit and checked when the model is used."""

from __future__ import annotations

from itertools import zip_longest
from typing import Any

import numpy as np

from .types import Array


def feature_names(columns: Any) -> Array | None:
    """A frame's column names as scikit-learn keeps them: only if all are strings."""
    if columns is None:
        return None
    is_text = [isinstance(name, str) for name in columns]
    if all(is_text):
        return np.array(columns, dtype=object)
    if any(is_text):
        raise TypeError(
            "Feature names are only supported if all input features have string names, but "
            f"column {columns[is_text.index(False)]!r} has none. Convert them all with "
            "X.columns = X.columns.astype(str)."
        )
    return None


def check_names(fitted: Any, given: Array) -> None:
    """Raise, in the words that scikit-learn's users and checks expect, unless the names match."""
    if list(fitted) == given.tolist():
        return
    causes = _listed("unseen at fit time", set(given) - set(fitted))
    causes += _listed("seen at fit time, yet now missing", set(fitted) - set(given))
    if not causes:
        causes = "Feature names must be in the same order as they were in fit.\n"
        for place, (wanted, found) in enumerate(zip(fitted, given, strict=False)):
            if wanted != found:
                causes += f"Column {place} is {found!r}, but was {wanted!r}.\n"
                break
    raise ValueError(f"The feature names should match those that were passed during fit.\n{causes}")


def _listed(title: str, names: set[str]) -> str:
    shown = sorted(names)[:5] + ["..."] * (len(names) > 5)
    return f"Feature names {title}:\n" + "".join(f"- {name}\n" for name in shown) if names else ""


def in_order_of(wanted: list[Any], given: list[Any], name: str) -> slice | list[int]:
    """Which of a frame of centres' columns stand for the rows' columns, in turn."""
    named = all(isinstance(column, str) for column in (*wanted, *given))
    same_set = set(wanted) == set(given)
    if wanted == given or not (named or same_set):
        return slice(None)
    # Numbers in another order may be names, or a new frame's count of its columns.
    if named and same_set and len(wanted) == len(given) == len(set(given)):
        places = {column: at for at, column in enumerate(given)}
        return [places[column] for column in wanted]
    at, (ours, theirs) = next(
        (at, pair) for at, pair in enumerate(zip_longest(given, wanted)) if pair[0] != pair[1]
    )
    raise ValueError(
        f"The columns of {name} are not those of X: column {at} is {ours!r}, where X has "
        f"{theirs!r}. Give them the same names, or pass {name} as an array to go by position."
    )
