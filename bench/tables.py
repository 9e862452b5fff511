"""Benchmarks that print Markdown tables, each from a fresh process."""

import argparse
import os
from collections.abc import Callable, Iterator
from pathlib import Path

from bench.contestants import FaissTuned
from bench.report import table
from bench.timing import DATA, Host, prepare_environment

Lines = Iterator[list[str]]  # the header first
Table = Callable[[Path], Lines]  # from the data folder


def tell_faiss_the_cpu() -> None:
    """Call it before faiss is imported."""
    FaissTuned()


def _render(lines_of: Table, folder: Path) -> str:
    try:
        header, *lines = lines_of(folder)
    except (ModuleNotFoundError, FileNotFoundError) as error:
        return f"Skipped: {error}"
    return table(header, lines)


def print_tables(description: str | None, *tables: Table) -> None:
    by_name = {each.__name__: each for each in tables}
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--tables", nargs="+", choices=by_name, default=list(by_name))
    parser.add_argument("--data", type=Path, default=DATA)
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    arguments = parser.parse_args()
    prepare_environment(arguments.threads)
    for name in arguments.tables:
        with Host() as host:
            print(f"{name}\n\n{host.run(_render, by_name[name], arguments.data)}\n", flush=True)
