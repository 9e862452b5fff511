"""What the figures share: axes, ticks and colours."""

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from ._view import Floats


def new_axes(number: int, size: tuple[float, float] | None = None) -> list[Axes]:
    from matplotlib import pyplot  # Slow to import, and of no use to a caller who brings axes.

    size = size if number == 1 else (4.4 * number, 4.2)
    return list(pyplot.subplots(1, number, figsize=size, layout="constrained", squeeze=False)[1][0])


def whole_ticks() -> MaxNLocator:
    return MaxNLocator(integer=True, steps=[1, 2, 5, 10])


def colours_in_turn(number: int) -> Floats:
    return np.asarray(colormaps["tab20"](np.r_[0:20:2, 1:20:2])[np.arange(number) % 20])


def colours_of(places: Floats) -> Floats:
    """A colour for each centre. Once all are in use, each takes the one farthest from it."""
    palette = colours_in_turn(20)
    chosen = np.arange(len(places)) % len(palette)
    spans = np.ptp(places, axis=0)
    spread = places / np.where(spans > 0, spans, 1)
    for centre in range(len(palette), min(len(places), 2000)):
        nearest = np.full(len(palette), np.inf)
        np.minimum.at(nearest, chosen[:centre], np.square(spread[:centre] - spread[centre]).sum(1))
        chosen[centre] = nearest.argmax()
    return np.asarray(palette[chosen])
