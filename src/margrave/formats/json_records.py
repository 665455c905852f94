"""Objects in a JSON array or in JSON Lines, however they are spread over lines."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import msgspec

from margrave.formats import limits
from margrave.formats.faults import Faults
from margrave.formats.pieces import (
    at_line,
    decisions_of,
    is_first,
    is_last,
    line_number,
    require_evidence,
    take,
)

_SPACE = re.compile(r"\s*")


class Records(NamedTuple):
    """A file's records, which can be written back in its own shape."""

    name: str
    values: list[Any]
    lines: list[int]  # the index of the line where each, or the array that holds it, begins
    n_before: int  # in earlier pieces
    is_array: bool

    @classmethod
    def parse(cls, text: str, name: str, is_array: bool | None = None) -> "Records":
        if is_array or (is_first(name) and text.lstrip().startswith("[")):
            take(name, text, lambda _: 0)  # an array is read and written whole
        values, lines, has_array = list[Any](), list[int](), False
        for line, value in _values(text, name):
            has_array |= isinstance(value, list)
            values += (own := value if isinstance(value, list) else [value])
            lines += [line] * len(own)
        require_evidence(name, values)
        n_before = decisions_of(name).get("records", 0)
        decisions_of(name)["records"] = n_before + len(values)
        is_array = has_array and is_first(name) if is_array is None else is_array
        return cls(name, values, lines, n_before, is_array)

    def place(self, k: int, noun: str = "sentence") -> str:
        """Name a record, for a message."""
        where = self.name if self.is_array else at_line(self.name, self.lines[k])
        return f"{where}, {noun} {self.n_before + k}"

    def text_of(self, values: Iterable[Any]) -> str:
        """Return the text of a file like this one, with other records."""
        dumped = (json.dumps(value, ensure_ascii=False) for value in values)
        lines = [line.encode(errors="backslashreplace").decode() for line in dumped]  # surrogates
        if self.is_array:
            return "[\n" + ",\n".join(lines) + "\n]\n"
        return "".join(line + "\n" for line in lines)


def field_of(record: Any, key: str, shape: Any, place: str, form: str) -> Any:
    """Return a record's value for a key, which must have this shape. `form` describes a record."""
    if not isinstance(record, dict) or key not in record:
        found = f"has the keys {list(record)}" if isinstance(record, dict) else f"is {record!r}"
        raise ValueError(f"{place}: {form}, but this one {found:.80}")
    try:
        return msgspec.convert(record[key], shape)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise ValueError(f'{place}, "{key}": {error}') from None


def _values(text: str, name: str) -> Iterator[tuple[int, Any]]:
    """Yield each JSON value with the index of the line where it begins."""
    decoder, begin, end, index = json.JSONDecoder(object_pairs_hook=_unique), 0, 0, 0
    with Faults(name) as faults:
        while (space := _SPACE.match(text, end)) and space.end() < len(text):
            index, begin = index + text.count("\n", begin, space.end()), space.end()
            place = f"{name}, from line {line_number(name, index)}"
            try:
                value, end = decoder.raw_decode(text, begin)
            except json.JSONDecodeError as error:
                if not is_last(name) and not text[error.pos :].strip():  # the value goes on
                    take(name, text, lambda _: begin)  # noqa: B023
                    return
                faults.add(
                    f"{at_line(name, error.lineno - 1)}, column {error.colno}: this is not JSON "
                    f"or JSON Lines ({error.msg.removesuffix(' at')})"
                )
                # In JSON Lines, the next record begins a line.
                if text[begin] != "{" or (end := text.find("\n{", begin)) < 0:
                    return
                continue
            except RecursionError:
                raise limits.NESTING.error(place) from None
            except ValueError as error:
                raise ValueError(f"{place}: {error}") from None
            if text.count("[", begin, end) + text.count("{", begin, end) > limits.NESTING.most:
                limits.check_nesting(value, _inside, place)
            yield index, value


def _inside(value: Any) -> list[Any]:
    items = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return [item for item in items if isinstance(item, dict | list)]


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(found := dict(pairs)) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"an object has the key {key!r:.40} twice")
    return found
