"""Users' column names as axis labels: literal, and in a font that has their characters."""

import warnings
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.text import Text


def name_axes(axes: list[Axes], names: list[str]) -> None:
    """Label x, and y if there are two names. A name that no font can show becomes a number."""
    unshown = []
    for index, name in enumerate(names):
        texts = [(ax.xaxis, ax.yaxis)[index].label for ax in axes]
        families = _families(texts[0], name)
        if families is None:
            unshown.append(name)
            name, families = f"column {index + 1}", texts[0].get_fontfamily()
        for text in texts:
            text.set(text=name, fontfamily=families, parse_math=False, usetex=False)
    if unshown:
        warnings.warn(
            f"no installed font can show {', '.join(unshown)}, so the axes are numbered instead; "
            "install one that can, such as Noto Sans CJK for Chinese",
            stacklevel=3,
        )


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
