"""The plots, as files. matplotlib is slow to import, so it loads only if one is asked for."""

from pathlib import Path

from .jobs import Outcome

KINDS = ("plot", "plot_history", "plot_scores")
_SUFFIXES = (".png", ".svg", ".pdf", ".jpg", ".jpeg")


def check_suffix(path: Path) -> None:
    if path.suffix.lower() not in _SUFFIXES:
        raise ValueError(f"the picture {path} needs one of the endings {', '.join(_SUFFIXES)}")


def draw(kind: str, outcome: Outcome, path: Path) -> None:
    from matplotlib.figure import Figure

    from .. import plot

    X, names = outcome.matrix.X, outcome.matrix.names
    figure = Figure((13.2, 4.2) if kind == "plot_history" else (6.4, 4.8), layout="constrained")
    if kind == "plot_history":
        plot.history(X, outcome, columns=names, axes=list(figure.subplots(1, 3)))
    elif kind == "plot_scores":
        plot.scores(outcome.choice, ax=figure.subplots())
    else:
        plot.clusters(X, outcome, columns=names, ax=figure.subplots())
    figure.savefig(path, dpi=150)
