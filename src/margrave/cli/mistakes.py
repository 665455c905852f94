"""Show mistakes in their context, for ``evaluate --errors`` and ``review``."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

from margrave.cli.output import Grid, Number, totals_grid
from margrave.cli.pages import excerpt
from margrave.cli.tasks.base import Examples

_CHARACTERS, _TOKENS = 30, 5  # of context on each side
_WIDEST = 120  # characters of context in a table


def described(mistake: Any, examples: Examples, n_before: int = 0) -> dict[str, Any]:
    """Return a mistake as JSON, with its place in the file and the text around it.

    So many examples came before these, in earlier pieces of the file.
    """
    _, kind, start, end, *sides, confidence = mistake
    example = examples.X[mistake.example] if isinstance(examples.X, list) else []
    reach, gap = (_CHARACTERS, "") if isinstance(example, str) else (_TOKENS, " ")
    before, after = (
        excerpt(example, max(start - reach, 0), start),
        excerpt(example, end, end + reach),
    )
    marked = f"[{excerpt(example, start, end)}]" if len(example) else ""
    given, predicted = (
        [span._asdict() | {"text": excerpt(example, *span[:2])} for span in spans]
        for spans in sides
    )
    return {
        "example": n_before + mistake.example,
        "place": examples.place(mistake.example, n_before),
        "kind": kind,
        "start": start,
        "end": end,
        "given": given,
        "predicted": predicted,
        "context": gap.join(filter(None, (before, marked, after))),
    } | ({} if confidence is None else {"confidence": confidence})


def counts_grid(mistakes: Iterable[dict[str, Any]]) -> Grid:
    counts = Counter(own["kind"].capitalize() for own in mistakes)
    return totals_grid(dict(counts.most_common()) or {"Mistakes": 0})


def mistakes_grid(mistakes: list[dict[str, Any]]) -> Grid:
    def spelled(own: dict[str, Any], side: str) -> str:
        is_moved = own["kind"] == "wrong boundary"
        spans = (f"{s['text']}: " * is_moved + str(s["label"]) for s in own[side])
        return _brief("; ".join(spans), _WIDEST // 3) or "-"

    is_rated = any("confidence" in own for own in mistakes)
    rows = [
        [Number(f"{own.get('confidence', 0):.3f}")] * is_rated
        + [own["place"], own["kind"], spelled(own, "given"), spelled(own, "predicted")]
        + [_brief(own["context"], _WIDEST)]
        for own in mistakes
    ]
    return Grid(
        ["Confidence"] * is_rated + ["Place", "Kind", "Given", "Predicted", "Context"], rows
    )


def _brief(text: str, most: int) -> str:
    text = " ".join(text.split())
    return text if len(text) <= most else f"{text[: most // 2]}…{text[1 - most // 2 :]}"
