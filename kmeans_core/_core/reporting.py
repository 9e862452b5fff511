"""Warnings, and progress on standard error."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Iterable, Iterator
from contextvars import ContextVar
from importlib.util import find_spec
from threading import Event

from .backend import PACKAGE_FOLDER

# Ctrl-C reaches only the main thread. On another, this ends a fit between two of its steps.
CANCELLED: ContextVar[Event | None] = ContextVar("cancelled", default=None)


def warn(message: str, category: type[Warning] | None = None) -> None:
    """Warn at the user's line; by default as scikit-learn's ConvergenceWarning, if it is loaded."""
    loaded = getattr(sys.modules.get("sklearn.exceptions"), "ConvergenceWarning", UserWarning)
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_code.co_filename.startswith(PACKAGE_FOLDER):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category or loaded, stacklevel=level)


def steps(rounds: range, name: str, verbose: int) -> Iterable[int]:
    """The rounds themselves, reported as they pass if `verbose`: by tqdm, or in plain lines."""
    if not verbose:
        cancelled = CANCELLED.get()
        return rounds if cancelled is None else _until(cancelled, rounds)
    rounds = rounds[: sys.maxsize]  # a longer range has no len()
    if find_spec("tqdm") is None:
        return _with_lines(rounds, name)
    from tqdm.auto import tqdm

    bar: Iterable[int] = tqdm(rounds, desc=name, leave=None)
    return bar


def _until(cancelled: Event, rounds: range) -> Iterator[int]:
    for step in rounds:
        if cancelled.is_set():
            raise KeyboardInterrupt
        yield step


def _with_lines(rounds: range, name: str) -> Iterator[int]:
    every = max(1, len(rounds) // 300)
    for done, step in enumerate(rounds):
        if done % every == 0:
            print(f"{name} {done + 1}/{len(rounds)}", file=sys.stderr)
        yield step
