"""The options for features that add up, which taggers and entity models share."""

import functools
import json
import operator
from dataclasses import dataclass
from typing import Any

import margrave as mg
from margrave.cli.options import option
from margrave.formats.json_records import Records
from margrave.formats.text import JSON_START, display_name, read_text


@dataclass(frozen=True)
class FeatureOptions:
    vectors: str | None = option("NAME", "Add word vectors: a Hugging Face model, or a file.")
    transformer: str | None = option("NAME", "Add the states of a frozen Hugging Face encoder.")
    gazetteer: list[str] | None = option(  # noqa: RUF009 (Typer reads it)
        "LABEL=FILE", "Add a list of names, one a line. Repeat it."
    )
    max_segment: int | None = option("N", "Score whole spans or runs, with lengths up to N.")
    class_weight: str | None = option(
        "LIST", "Scale the cost of mistakes: PER=2,LOC=1 or balanced."
    )

    def added(self) -> list[Any]:
        """Return the features to add."""
        terms: list[Any] = [mg.features.Vectors(self.vectors)] if self.vectors else []
        terms += [mg.features.Transformer(self.transformer)] if self.transformer else []
        lists: dict[str, list[Any]] = {}
        for title, path in self._lists():
            lists.setdefault(title, []).extend(_names_in(path))
        return terms + ([mg.features.Gazetteer(lists)] if lists else [])

    def files(self) -> list[str | None]:
        return [self.vectors, *(path for _, path in self._lists())]

    def parameters(self, built_in: Any = "auto") -> dict[str, Any]:
        """Return the estimator's ``features`` and ``class_weight``."""
        weights = self.class_weight and parse_weights(self.class_weight)
        return {
            "features": functools.reduce(operator.add, self.added(), built_in),
            "class_weight": weights,
        }

    def _lists(self) -> list[tuple[str, str]]:
        pairs = [given.partition("=")[::2] for given in self.gazetteer or ()]
        if not all(map(all, pairs)):
            raise ValueError("--gazetteer takes LABEL=FILE, as in city=cities.txt")
        return pairs


def parse_weights(text: str) -> Any:
    if text == "balanced":
        return text
    try:
        pairs = [item.rsplit("=", 1) for item in text.split(",")]
        return {name.strip(): float(weight) for name, weight in pairs}
    except ValueError:
        raise ValueError(
            f"--class-weight takes balanced, or such as PER=2,LOC=1; not {text!r}"
        ) from None


def _names_in(path: str) -> list[Any]:
    """Read a name a line, or the patterns of Prodigy and spaCy that only spell words."""
    if not JSON_START.match(text := read_text(path)):
        return text.split("\n")
    records, names = Records.parse(text, display_name(path)), list[Any]()
    for k, record in enumerate(records.values):
        pattern = record.get("pattern") if isinstance(record, dict) else None
        if isinstance(pattern, list):
            pattern = list(map(_word_of, pattern))
        if not (
            isinstance(pattern, str) or (pattern and isinstance(pattern, list) and all(pattern))
        ):
            found = json.dumps(record, ensure_ascii=False)
            raise ValueError(f"{records.place(k, 'pattern')} must spell a name: {found:.80}")
        names.append(pattern)
    return names


def _word_of(token: Any) -> str | None:
    items = token.items() if isinstance(token, dict) else ()
    words = (word for key, word in items if key.lower() in ("lower", "text", "orth", "lemma"))
    return next((word for word in words if isinstance(word, str)), None)
