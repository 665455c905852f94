"""What ``check`` finds in each kind of example."""

from collections import Counter
from itertools import chain, pairwise
from typing import Any, NamedTuple

import numpy as np

from margrave._core.sparse import is_sparse
from margrave.cli.pages import word_of
from margrave.cli.tasks.base import Examples
from margrave.metrics.audit import audit_inputs, audit_repeats, audit_spans

_SHOWN_FEATURES = 20


class Findings(NamedTuple):
    facts: dict[str, Any]  # counts, as JSON
    labels: Counter[str]
    first: list[str]  # the first example's words, or its cells
    first_labels: list[str]
    warnings: list[str]


def in_sequences(examples: Examples, parameters: dict[str, Any]) -> Findings:
    X, y, place = examples.X, examples.y, examples.place
    flat = list(chain(*y))
    facts: dict[str, Any] = {"n_sequences": len(y), "n_tokens": len(flat)}
    scheme, n_spans, warnings = audit_spans(y, place, parameters.get("tag_scheme", "auto"))
    if n_spans is not None:
        facts |= {"n_spans": n_spans, "tag_scheme": scheme}
    if None in flat:
        facts["n_unknown"] = flat.count(None)
    tokens = [list(map(_as_row, sequence)) for sequence in X]
    warnings += audit_repeats(map(tuple, tokens), y, place)
    if names := examples.inputs:
        warnings += audit_inputs(
            dict(zip(names, zip(*chain(*tokens), strict=True), strict=True)), flat
        )
    k = next(k for k, labels in enumerate(y) if labels)
    first = [word_of(token) for token in X[k]]
    return Findings(facts, _counted(flat), first, list(map(_shown, y[k])), warnings)


def in_texts(examples: Examples, parameters: dict[str, Any]) -> Findings:
    from margrave._models.entities.tags import Spans, Tagged
    from margrave._models.entities.training import types_of
    from margrave.features.text.tokenizer import Tokenizer

    X, spans = examples.X, Spans.of(examples.X, examples.y)
    _, tokens = Tokenizer.learned(X, spans.edges())
    types, batch = types_of(spans, []), tokens.batch()
    tagged, labels = Tagged.of(X, tokens, spans, types, 0), _counted(spans.labels)
    facts = {"n_sequences": len(X), "n_tokens": len(tokens.words), "n_spans": labels.total()}
    inputs = (x if isinstance(x, str) else tuple(map(_as_row, x)) for x in X)
    warnings = tagged.notes + audit_repeats(inputs, map(set, examples.y), examples.place)
    k = next(k for k, words in enumerate(batch.sequences) if words)
    tags = list(map(_shown, tagged.tags(types, batch.starts)[k]))
    return Findings(facts, labels, list(map(word_of, batch.sequences[k])), tags, warnings)


def in_trees(examples: Examples, parameters: dict[str, Any]) -> Findings:
    X, y, arcs = examples.X, examples.y, list(chain(*examples.y))
    facts = {"n_sequences": len(y), "n_tokens": len(arcs)}
    if None in arcs:
        facts["n_unknown"] = arcs.count(None)
    labels = _counted(arc[1] for arc in arcs if isinstance(arc, tuple))
    warnings = audit_repeats(map(tuple, X), y, examples.place)
    return Findings(facts, labels, list(map(word_of, X[0])), list(map(_shown, y[0])), warnings)


def in_relations(examples: Examples, parameters: dict[str, Any]) -> Findings:
    from margrave.features.mentions.sentences import as_labelled

    X, y = as_labelled(examples.X, examples.y, "")
    entities, relations = (list(chain(*own)) for own in zip(*y, strict=True))
    facts = {"n_sequences": len(y), "n_tokens": sum(len(x.tokens) for x in X)}
    facts |= {"n_spans": len(entities), "n_relations": len(relations)}
    inputs = ((*x.tokens, *x.mentions) for x in X)
    outputs = ((own.entities, set(own.relations)) for own in y)
    words, notes = X[0].tokens, [""] * len(X[0].tokens)
    for start, end, kind in y[0].entities:
        notes[start:end] = [str(kind)] * (end - start)
    for head, tail, kind in y[0].relations:
        notes[y[0].entities[head][0]] += f", {kind} {words[y[0].entities[tail][0]]}"
    labels = _counted(kind for _, _, kind in entities + relations)
    return Findings(facts, labels, words, notes, audit_repeats(inputs, outputs, examples.place))


def in_rows(examples: Examples, parameters: dict[str, Any]) -> Findings:
    y = examples.y
    if hasattr(y, "flags"):  # sets of labels
        sets = [tuple(y.columns[k] for k in row.nonzero()[0]) for row in y.flags]
    else:
        sets = [(label,) for label in (next(iter(y.values())) if isinstance(y, dict) else y)]
    names, rows = _named_cells(examples.X)
    warnings = audit_repeats(rows, sets, examples.place)
    cells: dict[str, list[Any]] = {}
    if not is_sparse(examples.X) or examples.roles:  # a table's columns, unlike LIBSVM's millions
        for k, row in enumerate(rows):
            for feature, value in row:
                name, _, category = names[feature].partition("=")
                if name not in cells:
                    cells[name] = [None] * len(rows)
                cells[name][k] = category or value
    warnings += audit_inputs(cells, sets)
    first = [f"{names[k]}: {value}" if names else f"{k}: {value}" for k, value in rows[0]]
    first = first[:_SHOWN_FEATURES] or [""]
    notes = [", ".join(map(_shown, sets[0])), *[""] * (len(first) - 1)]
    n_features = len(names) or examples.X.shape[1]
    facts = {"n_rows": len(rows), "n_features": n_features}
    return Findings(facts, _counted(chain(*sets)), first, notes, warnings)


def _named_cells(X: Any) -> tuple[list[str], list[tuple[tuple[int, Any], ...]]]:
    """Return the features' names, and each row's features that are not zero, with their values."""
    import scipy.sparse

    if isinstance(X, dict):
        return list(X), [tuple(enumerate(row)) for row in zip(*X.values(), strict=True)]
    matrix = scipy.sparse.csr_array(X)
    cells = list(zip(matrix.indices.tolist(), matrix.data.tolist(), strict=True))
    rows = [tuple(cells[start:stop]) for start, stop in pairwise(matrix.indptr.tolist())]
    return getattr(X, "feature_names", []), rows


def _as_row(token: Any) -> tuple[Any, ...]:
    if isinstance(token, dict | np.ndarray):
        return tuple(token.items() if isinstance(token, dict) else token.tolist())
    return tuple(token) if isinstance(token, tuple | list) else (token,)


def _counted(labels: Any) -> Counter[str]:
    return Counter(str(label) for label in labels if label is not None)


def _shown(label: Any) -> str:
    if isinstance(label, tuple):
        return " ".join(map(str, label))
    return "(unknown)" if label is None else str(label)
