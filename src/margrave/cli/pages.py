"""The web pages that commands write. Users' text is escaped, and a page runs no script."""

import html
from collections.abc import Sequence
from typing import Any

from margrave.formats.wording import printable

_GOLDEN_ANGLE = 137.5  # degrees, by which hues stay apart however many labels there are
_STYLE = """\
body { font: 1rem/2 system-ui, sans-serif; max-width: 50rem; margin: 2rem auto; padding: 0 1rem }
p.text { white-space: pre-wrap; overflow-wrap: anywhere; border-bottom: 1px solid #ddd }
mark { padding: .15em .3em; border-radius: .3em; color: black }
mark::after { content: attr(data-note); font-size: .7em; font-weight: bold; margin-left: .5em }
"""


def page_head(title: str) -> str:
    head = f'<!doctype html>\n<meta charset="utf-8">\n<title>{title}</title>\n'
    return f"{head}<style>\n{_STYLE}</style>\n"


def word_of(token: Any) -> str:
    """Spell a token in brief, whatever its form."""
    if isinstance(token, dict | list):  # attributes
        return f"{' '.join(map(str, token)):.60}"
    if isinstance(token, str):
        return token
    cells = list(token) if hasattr(token, "__len__") else [token]
    return next((cell for cell in cells if isinstance(cell, str)), " ".join(map(str, cells[:8])))


def excerpt(example: Any, start: int, end: int | None) -> str:
    """Return some characters of a text, or some tokens of a sequence."""
    own = example[start:end]
    return str(own) if isinstance(own, str) else " ".join(map(word_of, own))


def marked_text(text: Any, spans: Sequence[Any], labels: list[Any]) -> str:
    """Return a paragraph in which spans show their labels and confidences."""
    parts, done = [], 0
    for start, end, label, confidence in spans:
        colour = f"hsl({labels.index(label) * _GOLDEN_ANGLE % 360:.0f} 80% 85%)"
        note = _escaped(f"{label} {confidence:.0%}")
        mark = f'<mark style="background: {colour}" data-note="{note}" title="{note}">'
        parts += [
            _escaped(excerpt(text, done, start)),
            f"{mark}{_escaped(excerpt(text, start, end))}</mark>",
        ]
        done = end
    parts.append(_escaped(excerpt(text, done, None)))
    gap = "" if isinstance(text, str) else " "
    return f'<p class="text" dir="auto">{gap.join(filter(None, parts))}</p>\n'


def _escaped(text: str) -> str:
    return html.escape(printable(text, keep="\t\r\n"))
