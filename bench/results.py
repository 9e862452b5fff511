"""Saved measurements, and the ratio that sums up a cell."""

import json
from dataclasses import asdict
from pathlib import Path

from bench.contestants import OURS
from bench.timing import Measurement

Cell = dict[str, Measurement]  # By contestant.


class Results:
    """One JSON file: cells by task and row, a description of each row, and the set-up."""

    def __init__(self, path: Path) -> None:
        self.path = path
        saved = json.loads(path.read_text()) if path.exists() else {}
        self.setup: dict[str, str] = saved.get("setup", {})
        self.rows: dict[str, str] = saved.get("rows", {})
        self.cells: dict[str, dict[str, Cell]] = {
            task: {
                row: {name: Measurement(**fields) for name, fields in cell.items()}
                for row, cell in cells.items()
            }
            for task, cells in saved.get("cells", {}).items()
        }

    def cell(self, task: str, row: str) -> Cell:
        return self.cells.setdefault(task, {}).setdefault(row, {})

    def keep_rows(self, names: list[str]) -> None:
        """A saved row that has since left its grid must not count in the means."""
        for by_row in self.rows, *self.cells.values():
            for name in set(by_row) - set(names):
                del by_row[name]

    def save(self) -> None:
        content = {"setup": self.setup, "rows": self.rows, "cells": self.cells}
        self.path.parent.mkdir(parents=True, exist_ok=True)
        draft = self.path.with_suffix(".tmp")  # An interrupted write must not lose the run.
        draft.write_text(json.dumps(content, default=asdict, indent=1))
        draft.replace(self.path)


def fastest_peer(cell: Cell) -> tuple[float, str] | None:
    """Its seconds and name."""
    times = [(m.seconds, name) for name, m in cell.items() if name != OURS and m.seconds]
    return min(times, default=None)


def ratio(cell: Cell) -> float | None:
    """The fastest peer's time over ours. It is a lower bound if that peer was cut off."""
    ours, peer = cell.get(OURS), fastest_peer(cell)
    if ours is None or ours.seconds is None or ours.cut_off or peer is None:
        return None
    return peer[0] / ours.seconds
