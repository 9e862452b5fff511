"""Progress on standard error: a tqdm bar where that is installed, else plain lines."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Iterator
from importlib.util import find_spec


def steps(rounds: range, name: str, verbose: int) -> Iterable[int]:
    """The rounds themselves, reported as they pass if `verbose`."""
    if not verbose:
        return rounds
    rounds = rounds[: sys.maxsize]  # a longer range has no len()
    if find_spec("tqdm") is None:
        return _with_lines(rounds, name)
    from tqdm.auto import tqdm

    bar: Iterable[int] = tqdm(rounds, desc=name, leave=None)
    return bar


def _with_lines(rounds: range, name: str) -> Iterator[int]:
    every = max(1, len(rounds) // 300)
    for done, step in enumerate(rounds):
        if done % every == 0:
            print(f"{name} {done + 1}/{len(rounds)}", file=sys.stderr)
        yield step
