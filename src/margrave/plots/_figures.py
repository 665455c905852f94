"""What the plots need of Matplotlib beyond drawing. Importing this module imports Matplotlib."""

import contextlib
import io
from collections.abc import Iterable

from matplotlib import font_manager, rcParams
from matplotlib.figure import Figure


class Picture(Figure):
    """A figure that a notebook shows even if no backend was chosen."""

    def _repr_png_(self) -> bytes:
        self.savefig(stream := io.BytesIO(), format="png")
        return stream.getvalue()


def families_for(texts: Iterable[str]) -> list[str]:
    """Return the usual font families, then installed ones with the characters that those lack."""
    families = list(rcParams["font.family"])
    usual = font_manager.findfont(font_manager.FontProperties())
    lacking = set(map(ord, "".join(texts))) - _characters(usual)
    if not lacking:
        return families
    manager = font_manager.fontManager
    # Matplotlib caches its list of fonts, so it does not see those installed since.
    for path in set(font_manager.findSystemFonts()) - {font.fname for font in manager.ttflist}:
        with contextlib.suppress(OSError, RuntimeError, NotImplementedError):
            manager.addfont(path)
    # Matplotlib's "Last Resort" font has a box for every character.
    fonts = (font for font in manager.ttflist if not font.name.startswith("Last Resort"))
    for font in sorted(
        fonts, key=lambda font: (font.style != "normal", font.weight != 400, font.name)
    ):
        if lacking and (found := lacking & _characters(font.fname)):
            families.append(font.name)
            lacking -= found
    return families


def _characters(path: str) -> set[int]:
    try:
        return set(font_manager.get_font(path).get_charmap())
    except (OSError, RuntimeError):  # removed since it was listed, or damaged
        return set()
