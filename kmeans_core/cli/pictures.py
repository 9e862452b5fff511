"""The plots, as files. matplotlib is slow to import, so it loads only if one is asked for."""

from pathlib import Path

from .jobs import Outcome

KINDS = ("plot", "plot_history", "plot_profile", "plot_scores", "plot_silhouette")
_SUFFIXES = (".png", ".svg", ".pdf", ".jpg", ".jpeg")


def check_suffix(path: Path) -> None:
    if path.suffix.lower() not in _SUFFIXES:
        raise ValueError(f"the picture {path} needs one of the endings {', '.join(_SUFFIXES)}")


def draw(kind: str, outcome: Outcome, path: Path) -> None:
    from matplotlib.figure import Figure

    from .. import plot
    from ..plot._judging import profile_size

    X, names, weights = outcome.matrix.X, outcome.matrix.names, outcome.matrix.weights
    size = profile_size(len(outcome.centers), len(names)) if kind == "plot_profile" else (6.4, 4.8)
    figure = Figure((13.2, 4.2) if kind == "plot_history" else size, layout="constrained")
    if kind == "plot_history":
        plot.history(X, outcome, columns=names, axes=list(figure.subplots(1, 3)))
    elif kind == "plot_profile":
        plot.profile(X, outcome, columns=names, sample_weight=weights, ax=figure.subplots())
    elif kind == "plot_scores":
        plot.scores(outcome.choice, ax=figure.subplots())
    elif kind == "plot_silhouette":
        plot.silhouette(X, outcome, sample_weight=weights, ax=figure.subplots())
    else:
        plot.clusters(X, outcome, columns=names, ax=figure.subplots())
    figure.savefig(path, dpi=150)
