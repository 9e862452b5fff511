"""The commands: their arguments, their outputs and their errors."""

import json
import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import fields
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import click

from .. import info
from .._data.files import replacing
from . import flags, jobs, pictures, report
from .reading import STANDARD_STREAM, Format, InputTable, read_table
from .write import check_suffix, write_labels


def run(arguments: list[str]) -> int:
    """Run a command line and return its status. An error or a warning is one line."""

    def say(kind: str, message: object) -> None:
        click.echo(f"{kind}: {' '.join(str(message).splitlines())}", err=True)

    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: say("Warning", message)
            command.main(arguments or ["--help"], "kmeans-core", standalone_mode=False)
    except click.ClickException as error:
        say("Error", error.format_message())
        return error.exit_code
    except click.Abort:
        return 130
    except OSError as error:
        say("Error", f"{error.filename}: {error.strerror}" if error.filename else error)
    except MemoryError:
        say("Error", "out of memory; a .npy file is read in place, and needs the least")
    except ValueError as error:
        say("Error", error)
    else:
        return 0
    return 1


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(info()["version"], message="kmeans-core %(version)s")
def command() -> None:
    """Find the groups in a table of numbers, by k-means."""


@command.command(params=[click.Argument(["file"], type=flags.INPUT), *flags.fit_flags()])
def fit(**given: Any) -> None:
    """Cluster the rows of FILE.

    FILE is delimited text, .xlsx, Parquet or .npy, or - for standard input.
    """
    asked = SimpleNamespace(**given)
    options = jobs.fit_options(asked)
    with _outputs(asked, [asked.file, Path(asked.init), asked.fixed or asked.file]) as paths:
        outcome = jobs.fit(_read(asked), asked, options)
        _write(outcome, paths, asked.distances)
    _show(outcome, asked)


@command.command(
    params=[
        click.Argument(["model"], type=flags.INPUT),
        click.Argument(["file"], type=flags.INPUT),
        *flags.predict_flags(),
    ]
)
def predict(**given: Any) -> None:
    """Label the rows of FILE with a saved MODEL.

    It prints the rows with a cluster column, unless another output is asked for.
    """
    asked = SimpleNamespace(**given)
    if not any(given.get(name) for name in ("labels", "json", "members", *pictures.KINDS)):
        asked.labels = STANDARD_STREAM
    with _outputs(asked, [asked.file, asked.model]) as paths:
        outcome = jobs.predict(_read(asked), asked)
        _write(outcome, paths, asked.distances)
    _show(outcome, asked)


@command.command("info")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
def show_info(as_json: bool) -> None:
    """Show the version, the instruction set and the threads."""
    if as_json:
        click.echo(json.dumps(info()))
        return
    for name, value in info().items():
        shown = ", ".join(value) if isinstance(value, list) else value or "none"
        click.echo(f"{name.replace('_', ' ')}: {shown}")


def _read(asked: SimpleNamespace) -> InputTable:
    format = Format(**{field.name: getattr(asked, field.name) for field in fields(Format)})
    with report.status("reading") if jobs.shows_progress(asked) else nullcontext():
        return read_table(asked.file, format)


@contextmanager
def _outputs(asked: SimpleNamespace, inputs: list[Path]) -> Iterator[dict[str, Path]]:
    """Temporary files for the outputs asked for, which take their places if all goes well.

    They are made before the work, so that a wrong path costs no time.
    """
    names = ("labels", "save", *pictures.KINDS)
    wanted = {name: path for name in names if (path := getattr(asked, name, None))}
    if asked.distances and (not asked.labels or asked.labels.suffix.lower() == ".npy"):
        raise click.UsageError("--distances needs --labels, in any format but .npy")
    owners = {_identity(path): "the input" for path in inputs}
    with ExitStack() as stack:
        paths = {}
        for name, path in wanted.items():
            flag = "--" + name.replace("_", "-")
            if path == STANDARD_STREAM:
                if name != "labels" or asked.json:
                    raise click.UsageError(
                        "only one of --labels - and --json can use standard output"
                    )
                paths[name] = path
                continue
            if name in pictures.KINDS:
                pictures.check_suffix(path)
            elif name == "labels":
                check_suffix(path.suffix.lower())
            owner = owners.setdefault(_identity(path), flag)
            if owner != flag:
                raise click.UsageError(f"{flag} {path} would overwrite {owner}; name another file")
            paths[name] = stack.enter_context(replacing(path))
        yield paths


def _identity(path: Path) -> object:
    """What two names of one file share: links, and a file redirected to standard input, too."""
    try:
        status = os.fstat(sys.stdin.fileno()) if path == STANDARD_STREAM else path.stat()
    except OSError:
        return os.path.realpath(path)  # resolve() would raise RuntimeError at a loop of links.
    return status.st_dev, status.st_ino


def _write(outcome: jobs.Outcome, paths: dict[str, Path], with_distances: bool) -> None:
    for name, path in paths.items():
        if name == "labels":
            added = {"cluster": outcome.for_table(outcome.labels)}
            if with_distances:
                added["distance"] = outcome.for_table(outcome.distances())
            with click.open_file(path, "wb") as file:
                write_labels(file, path.suffix.lower(), outcome.table, added, outcome.matrix.names)
        elif name == "save":
            jobs.save(outcome, path)
        else:
            pictures.draw(name, outcome, path)


def _show(outcome: jobs.Outcome, asked: SimpleNamespace) -> None:
    if asked.json:
        click.echo(json.dumps(report.as_json(outcome, asked)))
    else:
        report.show(outcome, asked, stderr=asked.labels == STANDARD_STREAM)
