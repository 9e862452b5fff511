"""The flags that `fit` and `predict` share, and those that stand for the library's options."""

import codecs
from dataclasses import fields
from pathlib import Path
from typing import Any

import click

from .._data.options import Options
from .._methods.criteria import CRITERIA

INPUT = click.Path(exists=True, dir_okay=False, allow_dash=True, path_type=Path)
OUTPUT = click.Path(dir_okay=False, readable=False, path_type=Path)

_MARKS = {"comma": ",", "point": ".", "semicolon": ";", "tab": "\t", r"\t": "\t", "space": " "}
_OPTIONS = {option.name: option for option in fields(Options)}


def _separator(word: str) -> str:
    mark = _MARKS.get(word, word)
    if len(mark.encode()) != 1 or mark.isalnum() or mark in '"_\r\n':
        raise click.BadParameter(f"{word!r} is not comma, semicolon, tab, space or one ASCII sign")
    return mark


def _decimal(word: str) -> str:
    if _MARKS.get(word, word) not in (".", ","):
        raise click.BadParameter(f"{word!r} is not point or comma")
    return _MARKS.get(word, word)


def _encoding(name: str) -> str:
    try:
        "".encode(codecs.lookup(name).name)
    except LookupError as error:
        raise click.BadParameter(f"{name!r} is no encoding; try gbk, cp1252 or utf-16") from error
    return name


def _flag(names: str, help: str, metavar: str | None = None, **settings: Any) -> click.Option:
    return click.Option(names.split(), help=help, metavar=metavar, **settings)


def _table_flags() -> list[click.Parameter]:
    """What to read from a file, and how."""
    count = click.IntRange(0)
    return [
        _flag(
            "--columns",
            "The columns to use, by name or position: a,b or 2-5.",
            "LIST",
            multiple=True,
        ),
        _flag("--exclude", "Columns to leave out, named in the same way.", "LIST", multiple=True),
        _flag("--weights", "The column that says how much each row counts.", "COLUMN"),
        _flag("--sheet", "The sheet of a workbook, if not the first.", "NAME"),
        _flag("--drop-missing", "Skip rows with an empty cell or a typo.", is_flag=True),
        _flag(
            "--encoding", "The text's encoding, such as gbk, if not UTF-8.", "NAME", type=_encoding
        ),
        _flag(
            "--separator",
            "comma, semicolon, tab, space or a sign such as |.",
            "MARK",
            type=_separator,
        ),
        _flag("--decimal", "The decimal mark: point or comma.", "MARK", type=_decimal),
        _flag("--header/--no-header", "Whether the first row holds names.", default=None),
        _flag("--comment", "What starts a comment, if not #; '' for nothing.", "MARK"),
        _flag("--multiline/--no-multiline", "Whether a quoted cell may span lines.", default=None),
        _flag("--skip", "The number of lines above the header or first row.", "N", type=count),
        _flag("--skip-footer", "The number of rows to leave out at the end.", "N", type=count),
    ]


def _output_flags() -> list[click.Parameter]:
    """What to show of the rows' clusters."""
    return [
        _flag(
            "--labels",
            "Write the rows and their clusters; - is standard output.",
            "OUT",
            type=OUTPUT,
        ),
        _flag("--distances", "Add each row's distance to its centre to --labels.", is_flag=True),
        _flag("--plot", "Draw the clusters, as .png, .svg or .pdf.", "OUT", type=OUTPUT),
        _flag("--plot-profile", "Draw each cluster's mean in each column.", "OUT", type=OUTPUT),
        _flag(
            "--plot-silhouette", "Draw how well the rows fit their clusters.", "OUT", type=OUTPUT
        ),
        _flag("--members", "List each cluster's rows, by name or id, or from 1.", is_flag=True),
        _flag("--json", "Print one JSON object.", is_flag=True),
    ]


def _option_flag(
    name: str, spelling: str | None = None, more: str = "", **settings: Any
) -> click.Option:
    """The flag for one of the library's options, with its help, choices and default."""
    option = _OPTIONS[name]
    if "choices" in option.metadata:
        settings["type"] = click.Choice(option.metadata["choices"])
    settings = {"default": option.default, "show_default": True} | settings
    spelling = spelling or "--" + name.replace("_", "-")
    return _flag(f"{spelling} {name}", f"{option.metadata['help']} {more}".strip(), **settings)


def _count_or_auto(word: str) -> int | str:
    return word if word == "auto" else int(word)


def _sizes(words: str) -> float | list[float]:
    try:
        sizes = [int(word) if word.strip().isdigit() else float(word) for word in words.split(",")]
    except ValueError as error:
        raise click.BadParameter(f"{words!r} is not a number, or a list such as 10,20,5") from error
    return sizes if len(sizes) > 1 else sizes[0]


def _limit_flags() -> list[click.Parameter]:
    each = "One number, or one for each cluster: 10,20,5."
    return [
        _option_flag("size_min", more=each, type=_sizes, metavar="N"),
        _option_flag("size_max", more=each, type=_sizes, metavar="N"),
        _option_flag("balanced", is_flag=True),
    ]


def _method_flags() -> list[click.Parameter]:
    """The library's options."""
    return [
        _option_flag(
            "random_state", "--seed", type=click.IntRange(0, 2**32 - 1), default=0, metavar="N"
        ),
        _option_flag("algorithm"),
        _option_flag("metric"),
        _option_flag("p", "-p --p", type=float),
        _flag(
            "--refine/--no-refine", "Search on for a better optimum; on by default.", default=True
        ),
        _flag("--effort", "Refine with N times the effort.", "N", type=click.IntRange(1)),
        _option_flag("init", more="Give centres as a file.", metavar="NAME|FILE"),
        _option_flag("fixed", more="Give them as a file.", type=INPUT, metavar="FILE"),
        *_limit_flags(),
        _option_flag("n_init", type=_count_or_auto, metavar="N"),
        _option_flag("max_iter", metavar="N"),
        _option_flag("tol"),
        _option_flag("stop"),
        _option_flag("empty"),
        _option_flag("max_samples", type=int, metavar="N"),
        _option_flag("history", is_flag=True),
    ]


def _run_flags() -> list[click.Parameter]:
    return [
        _option_flag("n_threads", type=int, metavar="N"),
        _option_flag("verbose", "--verbose/--quiet", "By default, on a terminal.", default=None),
    ]


def fit_flags() -> list[click.Parameter]:
    return [
        _flag("-k", "The number of clusters. If unset, it is chosen.", "K", type=click.IntRange(1)),
        _flag("--standardize", "Give each column mean 0 and deviation 1 first.", is_flag=True),
        _flag(
            "--renumber/--no-renumber",
            "Number the clusters from the largest down; on by default.",
            default=True,
        ),
        *_output_flags(),
        _flag("--save", "Write the model, for predict.", "MODEL", type=OUTPUT),
        _flag("--plot-history", "Draw the centres' paths and the inertia.", "OUT", type=OUTPUT),
        _flag("--plot-scores", "Draw the scores by which k was chosen.", "OUT", type=OUTPUT),
        _flag("--min-k", "The least k to choose from.", "K", type=int),
        _flag("--max-k", "The greatest k to choose from.", "K", type=int),
        _flag(
            "--criterion",
            "How to choose k; the first is the default.",
            type=click.Choice(list(CRITERIA)),
        ),
        *_table_flags(),
        *_method_flags(),
        *_run_flags(),
    ]


def predict_flags() -> list[click.Parameter]:
    return [*_output_flags(), *_table_flags(), *_limit_flags(), *_run_flags()]
