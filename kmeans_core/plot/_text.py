"""Users' names of columns and clusters: literal, and in a font that has their characters."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.text import Text


def name_axes(axes: list[Axes], names: list[str]) -> None:
    """Label x, and y if there are two names."""
    texts = [axis.label for ax in axes for axis in (ax.xaxis, ax.yaxis)[: len(names)]]
    write(texts, names * len(axes), [f"column {i + 1}" for i in range(len(names))] * len(axes))


def name_ticks(axis: Axis, places: Any, names: list[str]) -> None:
    axis.set_ticks(places, names)
    axis.set_ticklabels(write(axis.get_ticklabels(), names))


def write(texts: Sequence[Text], names: list[str], numbers: list[str] | None = None) -> list[str]:
    """Give each text its name, or its number if no font can show that. Returns what was given."""
    unshown, written = {}, []
    for index, (text, name) in enumerate(zip(texts, names, strict=True)):
        if (families := _families(text, name)) is None:
            unshown[name] = True
            name, families = (
                numbers[index] if numbers else f"no. {index + 1}",
                text.get_fontfamily(),
            )
        text.set(text=name, fontfamily=families, parse_math=False, usetex=False)
        written.append(name)
    if unshown:
        warnings.warn(
            f"no installed font can show {', '.join(unshown)}, so numbers stand in their place; "
            "install one that can, such as Noto Sans CJK for Chinese",
            stacklevel=4,
        )
    return written


def _families(text: Text, name: str) -> list[str] | None:
    """The text's own font families, then others until every character is covered."""

    def lacking(path: str, characters: set[str]) -> set[str]:
        font = font_manager.get_font(path)
        return {character for character in characters if not font.get_char_index(ord(character))}

    families = list(text.get_fontfamily())
    missing = lacking(font_manager.findfont(text.get_fontproperties()), set(name) - {"\n"})
    fonts = _installed_fonts()
    while missing:
        font = next(fonts, None)
        if font is None:
            return None
        with suppress(OSError, RuntimeError):  # The font has gone since matplotlib listed it.
            if (rest := lacking(font.fname, missing)) != missing:
                families.append(font.name)
                missing = rest
    return families


def _installed_fonts() -> Iterator[font_manager.FontEntry]:
    manager = font_manager.fontManager
    # matplotlib lists fonts once and for all, and so misses one installed after our warning.
    for path in set(font_manager.findSystemFonts()) - {font.fname for font in manager.ttflist}:
        with suppress(OSError, RuntimeError):  # bitmap and damaged fonts
            manager.addfont(path)
    # Last Resort claims every character, and draws a box for each.
    fonts = [font for font in manager.ttflist if "LastResort" not in Path(font.fname).name]
    yield from sorted(
        fonts,
        key=lambda font: ("Sans" not in font.name, not font.name.endswith(" SC"), font.name),
    )
