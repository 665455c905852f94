"""CRFsuite's data files: a label, then ``name`` or ``name:value`` attributes, separated by tabs."""

import re
from functools import partial
from itertools import chain, compress, zip_longest
from typing import Any

from margrave._core.doubts import doubt
from margrave._core.warnings import warn
from margrave.formats.faults import Faults
from margrave.formats.files import Source
from margrave.formats.pieces import at_line, held, is_new, require_evidence, take
from margrave.formats.tabular.values import finite_number
from margrave.formats.text import display_name, read_text, split_lines
from margrave.formats.tokens.attribute_file import AttributeFile
from margrave.formats.tokens.parsed_file import sequences_end

_WEIGHT = re.compile(r"@weight(?::|(?=\t|$))([^\t]*)\t?")
_NAMED = re.compile(r"[^=:][=:]")  # as in "w=the" or "length:3"
_QUOTED_ROW = re.compile(r'"(?:[^"\t]|"")*+"(?:\t"(?:[^"\t]|"")*+")++\t*')  # by a spreadsheet
_SAMPLE_CHARACTERS = 1 << 17


def read_crfsuite(
    path: Source, *, encoding: str | None = None, return_weights: bool = False
) -> tuple[Any, ...]:
    """Read a file in CRFsuite's format as training or test data for a tagger.

    Parameters
    ----------
    path : str, path-like or file
        The file, plain or compressed; ``"-"`` is standard input.
    encoding : str, optional
        The file's encoding, detected by default.
    return_weights : bool, default=False
        Also return the ``@weight:`` of each sequence. A file that has any needs this.

    Returns
    -------
    X : list of list of list or dict
        Each token's attribute names; if the file gives any value, dicts from name to value.
    y : list of list of str
        Their labels.
    sample_weight : list of float
        Only with ``return_weights``; 1 where the file gives none.
    """
    file = parse_crfsuite(read_text(path, encoding), display_name(path))
    X, y = file.tokens(), file.labels()
    if return_weights:
        return X, y, file.weights or [1.0] * len(y)
    if any(weight != 1 for weight in file.weights or ()):
        raise ValueError(
            f"{file.name} weights its sequences with @weight:, so read it as X, y, weights = "
            "read_crfsuite(path, return_weights=True), and give fit sample_weight=weights"
        )
    return X, y


def sureness(text: str, name: str) -> bool:
    """Tell this format from a column file, with a warning if the text could be either."""
    rows = [line.split("\t") for line in _sample(text) if "\t" in line and line[0] != "#"]
    if re.search(r"(?m)^@weight:", text[:_SAMPLE_CHARACTERS]):
        return True
    fields = [field for row in rows for field in row[1:] if field]
    if sum(bool(_NAMED.search(field)) for field in fields) <= len(fields) / 2:
        return False
    n_first, *n_others = (len(set(column)) for column in zip_longest(*rows))
    has_labels_first = n_first <= max(n_others)
    if len(set(map(len, rows))) == 1:
        warn(
            f"{name} could be a column file or CRFsuite's attributes, and was read as "
            f"{'attributes' if has_labels_first else 'columns'}; "
            "--format columns or --format crfsuite settles it"
        )
    return has_labels_first


def first_fields(text: str) -> set[str]:
    """Return what the first lines have in the label's place, without any value."""
    rows = (_split_weight(line)[1] for line in _sample(text))
    return {_unescape(row.partition("\t")[0]).partition("\n")[0].strip(" ") for row in rows} - {""}


def parse_crfsuite(text: str, name: str, *, has_label_field: bool = True) -> AttributeFile:
    """Parse the text of a CRFsuite file, whose lines may start with their attributes."""
    lines = split_lines(take(name, text, sequences_end), name)
    token_lines: list[int] = []
    labels: list[str] = []
    tokens: list[Any] = []
    bounds, weights = [0], dict[int, float]()
    with Faults(name) as faults:
        for index, row in enumerate(chain(lines, [""])):
            if not row or row.isspace():
                if len(tokens) > bounds[-1]:
                    bounds.append(len(tokens))
                continue
            try:
                weight, row = _split_weight(row)
                if weight is not None:
                    weights[len(bounds) - 1] = _read_weight(weight)
                if row.strip():
                    label, token = _read_token("\t" * (not has_label_field) + _unquote(row))
                    token_lines.append(index)
                    labels.append(label)
                    tokens.append(token)
            except ValueError as error:
                faults.add(f"{at_line(name, index)}: {error}")
    require_evidence(name, token_lines)
    if tokens and not any(tokens):
        doubt(ValueError(f"{name} has no attributes; in a CRFsuite file they follow tabs"))
    if dict in map(type, tokens):
        tokens = [token if type(token) is dict else _add_up(token) for token in tokens]
    each = [weights.get(k, 1.0) for k in range(len(bounds) - 1)] if weights else None
    rewrite = partial(_rewrite, has_label_field=has_label_field)
    file = AttributeFile(name, lines, token_lines, bounds, labels, tokens, rewrite, each)
    _check_for_accidents(file)
    return file


def _rewrite(line: str, label: str, confidence: str | None, has_label_field: bool) -> str:
    """Return a line with another label, and any confidence as one more attribute."""
    if not label.strip() or label == "@weight":
        raise ValueError(f"the model has the label {label!r}, which CRFsuite files cannot hold")
    _, row = _split_weight(line)
    attributes = _unquote(row).partition("\t")[2] if has_label_field else _unquote(row)
    escaped = label.replace("\\", "\\\\").replace(":", "\\:")
    fields = [escaped, attributes, confidence and f"confidence:{confidence}"]
    return line.removesuffix(row) + "\t".join(filter(None, fields))


def _check_for_accidents(file: AttributeFile) -> None:
    """Point to lines that are valid, but more likely a title or an editor's work."""
    usual = held(file.name, "labels with attributes", set[str])
    usual.update(compress(file.label_cells, file.attributes))
    padded = None
    for index, label in zip(file.token_lines, file.label_cells, strict=True):
        line = file.lines[index]
        if label not in usual and "\t" not in line:
            raise ValueError(
                f"{at_line(file.name, index)}: {label[:40]!r} is a title, or the label of a "
                "token with no attributes; delete the line, or end it with a tab"
            )
        if padded is None and (line[-1] == " " or line.startswith((f"{label} \t", f"{label}\t "))):
            padded = index
    if padded is not None and is_new(file.name, "warned of spaces"):
        warn(
            f"{at_line(file.name, padded)}: spaces around an attribute were read as part of its "
            "name, as in CRFsuite"
        )


def _unquote(row: str) -> str:
    if not _QUOTED_ROW.fullmatch(row):
        return row
    return "\t".join(field[1:-1].replace('""', '"') for field in row.split("\t"))


def _sample(text: str) -> list[str]:
    return text[: text.find("\n", _SAMPLE_CHARACTERS) + 1 or None].split("\n")


def _split_weight(line: str) -> tuple[str | None, str]:
    found = _WEIGHT.match(line)
    return (found[1], line[found.end() :]) if found else (None, line)


def _read_weight(text: str) -> float:
    weight = finite_number(text)
    if weight is None or weight < 0:
        raise ValueError(f"@weight: takes a number that is 0 or more, not {text[:40]!r}")
    return weight


def _unescape(row: str) -> str:
    """Undo the escapes, leaving a line feed (which no row holds) for a colon before a value."""
    hidden = row.replace("\\\\", "\r").replace("\\:", "\0")
    return hidden.replace(":", "\n").replace("\0", ":").replace("\r", "\\")


def _read_token(row: str) -> tuple[str, list[str] | dict[str, float]]:
    if ":" in row or "\\" in row:
        row = _unescape(row)
    label, *fields = row.split("\t")
    label = label.strip(" ")
    if "" in fields:
        fields = list(filter(None, fields))
    if " " in label and not fields:
        raise ValueError("a CRFsuite file has tabs between its fields, not spaces, and no comments")
    if "\n" in label:
        raise ValueError(f"the label {_shown(label)} has a colon, which is written \\:")
    return label, _add_up(fields) if "\n" in row else fields


def _add_up(fields: list[str]) -> dict[str, float]:
    values: dict[str, float] = {}
    for field in fields:
        name, _, text = field.partition("\n")
        value = finite_number(text) if text else 1.0
        if value is None:
            raise ValueError(
                f"the value of {_shown(field)} is not a number; a colon in a name is written \\:"
            )
        values[name] = values.get(name, 0.0) + value
    return values


def _shown(field: str) -> str:
    return repr(field[:40].replace("\n", ":"))
