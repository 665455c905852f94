"""SVM-hmm's data files: ``label qid:N index:value index:value # comment``."""

import math
import re

from margrave.formats.faults import Faults
from margrave.formats.files import Source
from margrave.formats.pieces import at_line, take
from margrave.formats.tabular.libsvm import sparse_rows
from margrave.formats.tabular.values import as_labels, label_text
from margrave.formats.text import display_name, read_text, split_lines
from margrave.formats.tokens.attribute_file import AttributeFile
from margrave.formats.tokens.parsed_file import cut

_ROW = re.compile(r"(?m)^[ \t]*+(?:[^\s:#]+[ \t]+)?qid:[0-9.]+[ \t]+[0-9]+:")
_QID = re.compile(r"(?m)^[^#\n:]*qid:0*([0-9]*)")


def read_svmhmm(
    path: Source, *, encoding: str | None = None
) -> tuple[list[list[dict[str, float]]], list[list[int | str]]]:
    """Read a file in SVM-hmm's format as training or test data for a tagger.

    Parameters
    ----------
    path : str, path-like or file
        The file, plain or compressed; ``"-"`` is standard input.
    encoding : str, optional
        The file's encoding, detected by default.

    Returns
    -------
    X : list of list of dict
        For each token, its values by index, such as ``{"3": 0.5}``. So a model has weights only
        for the indices that occur, however large they are.
    y : list of list of int or str
        Integers if every label is a whole number.
    """
    file = parse_svmhmm(read_text(path, encoding), display_name(path))
    labels = as_labels([label for labels in file.labels() for label in labels])
    return file.tokens(), cut(labels, file.bounds)


def sureness(text: str, name: str = "") -> bool:
    """Tell whether one of the first rows begins as a row of this format does."""
    return _ROW.search(text, 0, 1 << 16) is not None


def parse_svmhmm(text: str, name: str) -> AttributeFile:
    lines = split_lines(take(name, text, _sequences_end), name)
    token_lines: list[int] = []
    bounds, labels, tokens, sequence = [], [], [], None
    with Faults(name) as faults:
        for index, label, qid, pairs in sparse_rows(lines, name, faults):
            try:
                if not qid:
                    raise ValueError(f"expected a label and qid:N, but found {lines[index][:40]!r}")
                tokens.append(_by_index(pairs))
            except ValueError as error:
                faults.add(f"{at_line(name, index)}: {error}")
            if qid.lstrip("0") != sequence:
                sequence = qid.lstrip("0")
                bounds.append(len(token_lines))
            token_lines.append(index)
            labels.append(label_text(label))
    return AttributeFile(name, lines, token_lines, [*bounds, len(tokens)], labels, tokens, _rewrite)


def _sequences_end(text: str) -> int:
    """Return where the last qid's rows begin, as only the next qid shows that they have ended."""
    end, last = 0, None
    for row in reversed(list(_QID.finditer(text))):
        if last is not None and row[1] != last:
            return end
        end, last = row.start(), row[1]
    return 0


def _rewrite(line: str, label: str, confidence: str | None) -> str:
    """Return a line with another label, and any confidence in its comment."""
    if not re.fullmatch(r"[^\s:#]+", label):
        raise ValueError(f"the model has the label {label!r}, which SVM-hmm files cannot hold")
    line = f"{label} {line[line.index('qid:') :]}"
    if confidence is None:
        return line
    return f"{line.rstrip()}{'' if '#' in line else ' #'} confidence={confidence}"


def _by_index(pairs: list[str]) -> dict[str, float]:
    indices = [index.lstrip("0") or "0" for index in pairs[::2]]
    values = dict(zip(indices, map(float, pairs[1::2]), strict=True))
    if len(values) < len(indices):
        raise ValueError("an index occurs twice")
    if any(map(math.isinf, values.values())):
        raise ValueError("a value is too large")
    return values
