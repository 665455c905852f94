"""The dependency parser."""

from collections import Counter
from dataclasses import asdict, dataclass
from itertools import chain
from typing import Any

import margrave as mg
from margrave._core.doubts import doubt
from margrave._core.warnings import warn
from margrave.cli.options import Reading, option
from margrave.cli.output import percent, sizes, totals_grid
from margrave.cli.tasks.base import Examples, Report, Tally, Task, roles_of
from margrave.cli.tasks.tagger import as_cells
from margrave.formats.layout import FileLayout
from margrave.formats.pieces import held, is_first
from margrave.formats.positions import match_names
from margrave.formats.text import decode_file, display_name, read_text
from margrave.formats.tokens import conllu, trees
from margrave.formats.tokens.agreement import as_trained_labels
from margrave.formats.tokens.conllu import FIELDS, FIELDS_OF_TREES
from margrave.formats.tokens.parsed_file import Hints, ParsedFile, restore
from margrave.formats.tokens.parsing import parse_table, token_format
from margrave.formats.tokens.trees import BLANKS, DEPREL, HEAD, INPUTS
from margrave.formats.wording import ONE_TOKEN_A_LINE, count_of

# What a header may call each input, besides its field's name.
_HEADINGS = ("form", "word", "token", "text"), ("tag", "pos", "predicted"), (), ()


@dataclass(frozen=True)
class Options:
    """Train a dependency parser on CoNLL-U.

    It learns HEAD and DEPREL from FORM, UPOS, XPOS and FEATS, or HEAD alone if the treebank has
    no relations.
    """

    projective: bool | None = option(
        "--projective/--non-projective",
        "Forbid crossing arcs, or allow them; by default, as suits the treebank.",
    )
    single_root: bool | None = option(
        "--single-root/--multi-root",
        "Attach one word to the root, or any number; by default, as suits the treebank.",
    )
    hash_bits: int | None = option("N", "Hash the arcs' features into 2^N weights.")


def read_training(options: Options, reading: Reading, path: str, dev: str | None) -> list[Examples]:
    table, encoding = _read_treebank(path, reading)
    tables = [table] if dev is None else [table, _read_treebank(dev, reading, encoding)[0]]
    inputs = trees.input_fields(table, reading.inputs)
    layout = asdict(FileLayout.of(table, HEAD, inputs, encoding))
    return [_examples(table, inputs, layout) for table in tables]


def predict(model: Any, reading: Reading, path: str) -> str:
    _refuse_label_column(reading)
    layout, name = _layout(model), display_name(path)
    text = read_text(path, reading.encoding, fallback=layout.encoding)
    first = conllu.first_row(text)
    has_fields = len(first) == len(FIELDS_OF_TREES) == layout.n_columns and first[0] == "1"
    given = reading.format or held(name, "format", lambda: "conllu" if has_fields else "") or None
    if (format := token_format(text, path, given, Hints(), ["crfsuite"])) == "conllu":
        table: ParsedFile = trees.parse_treebank(text, name)
        inputs = _later_inputs(model, table, reading)
    else:
        table = parse_table(text, path, format, Hints(separator="\t"))
        table, inputs = _from_columns(table, layout.columns, reading), layout.columns
    arcs = list(chain.from_iterable(_parse(model, table, inputs)))
    if not len(model.classes_):
        arcs = [(head, "_") for head in arcs]
    relations = as_cells(model, [[relation for _, relation in arcs]])
    return trees.with_trees(table, [str(head) for head, _ in arcs], relations)


def tally(model: Any, reading: Reading, path: str) -> Tally:
    table, _ = _read_treebank(path, reading, _layout(model).encoding)
    truth = trees.trees_in(table)
    predicted = _parse(model, table, _later_inputs(model, table, reading))
    pairs = [
        pair for pair in zip(chain(*truth), chain(*predicted), strict=True) if pair[0] is not None
    ]
    n_unknown = len(table.token_lines) - len(pairs)
    counts: Tally = Counter(sentences=len(truth), words=len(pairs), unknown=n_unknown)
    if not pairs:
        return counts
    true, found = map(list, zip(*pairs, strict=True))
    counts["uas"] = round(len(pairs) * mg.metrics.uas([true], [found]))
    if len(model.classes_) and isinstance(true[0], tuple):
        heads, named = zip(*true, strict=True)
        [spelled] = as_trained_labels(
            [list(named)], model.classes_.tolist(), f"DEPREL of {table.name}"
        )
        counts["las"] = round(
            len(pairs) * mg.metrics.las([zip(heads, spelled, strict=True)], [found])
        )
    return counts


def report(model: Any, tally: Tally, name: str) -> Report:
    n_sentences, n_words = tally["sentences"], tally["words"]
    scores = {key: tally[key] / n_words for key in ("uas", "las") if key in tally}
    totals: dict[str, Any] = {"Sentences": n_sentences, "Words": n_words}
    totals |= {f"{key.upper()} %": percent(score) for key, score in scores.items()}
    counts = {"n_sequences": n_sentences, "n_tokens": n_words}
    if tally["unknown"]:
        counts["n_unknown"] = totals["Unknown heads, not counted"] = tally["unknown"]
    return {"accuracy": scores["uas"]} | scores | counts, [totals_grid(totals)]


def describe(model: Any) -> dict[str, Any]:
    return {
        "n_features": 2**model.n_bits,
        "projective": model.projective_,
        "single_root": model.single_root_,
    }


def _refuse_label_column(reading: Reading) -> None:
    if reading.label is not None:
        raise ValueError("a parser learns HEAD and DEPREL, so --label-column does not apply")


def _read_treebank(
    path: str, reading: Reading, encoding: str | None = None
) -> tuple[ParsedFile, str | None]:
    _refuse_label_column(reading)
    if reading.format not in (None, "conllu"):
        raise ValueError(f"trees are read from conllu, not {reading.format!r}")
    text, encoding = decode_file(path, reading.encoding, fallback=encoding)
    return trees.parse_treebank(text, display_name(path)), encoding


def _examples(table: ParsedFile, inputs: list[int], layout: dict[str, Any]) -> Examples:
    X, relations = _sentences(table, inputs), set(table.columns[DEPREL]) - BLANKS
    counts = {"sentence": len(X), "word": len(table.token_lines), "relation": len(relations)}
    y, summary = trees.trees_in(table), sizes(counts)
    if n_unknown := sum(tree.count(None) for tree in y):
        summary += f"; {counts['word'] - n_unknown:,} of {counts['word']:,} heads are known"
    names = table.column_names
    roles = dict.fromkeys(inputs, "input") | dict.fromkeys(
        [HEAD, *[DEPREL] * bool(relations)], "label"
    )
    found = roles_of(names, roles), [names[k] for k in inputs], table.sequence_lines()
    return Examples(X, y, layout, summary, None, table.format, *found)


def _layout(model: Any) -> FileLayout:
    """Return how the model's treebank was read; one trained in Python has the usual fields."""
    if (saved := getattr(model, "file_layout_", None)) is not None:
        return restore(FileLayout, saved)
    inputs = list(map(FIELDS.index, INPUTS[: model.n_columns_]))
    return FileLayout("conllu", len(FIELDS), HEAD, inputs)


def _later_inputs(model: Any, table: ParsedFile, reading: Reading) -> list[int]:
    inputs = trees.input_fields(table, reading.inputs or _layout(model).columns)
    if len(inputs) != model.n_columns_:
        raise ValueError(
            f"the model reads {count_of(model.n_columns_, 'field')}, but --columns names "
            f"{len(inputs)}"
        )
    return inputs


def _from_columns(file: ParsedFile, fields: list[int], reading: Reading) -> ParsedFile:
    """Put a column file's words and tags into the fields that the model reads."""
    from margrave._models.parser.treebank import check_lengths

    check_lengths(file.bounds, file.where)  # while the lines are still the user's
    if not reading.inputs and (named := _named_columns(file, fields)):
        return trees.as_conllu(file, named)
    if reading.inputs is None and file.width > 2:
        raise ValueError(
            f"{file.name} is not CoNLL-U, and has {file.width} columns; name those of the words "
            f"and tags, as in --columns 0,1. If its lines are sentences: {ONE_TOKEN_A_LINE}"
        )
    columns = list(map(file.index, reading.inputs or range(file.width)))
    spare = [field for field in map(FIELDS.index, INPUTS[len(fields) :]) if field not in fields]
    if len(columns) > len(fields + spare):
        raise ValueError(f"--columns names {len(columns)} columns; a parser takes {len(INPUTS)}")
    return trees.as_conllu(file, dict(zip(fields + spare, columns, strict=False)))


def _named_columns(file: ParsedFile, fields: list[int]) -> dict[int, int] | None:
    """Return the column of each field by the header, if that names the words and the tags."""
    named = {}
    for field, others in zip(fields, _HEADINGS, strict=False):
        names = list(dict.fromkeys([FIELDS[field].lower(), *others]))
        if found := [place for place in match_names(names, file.header) if place >= 0]:
            named[field] = found[0]
    if len(named) == 1 and file.width == 2:  # the other column is the other input
        named = dict.fromkeys(fields[:2], 1 - min(named.values())) | named
    return named if set(fields[:2]) <= set(named) else None


def _sentences(table: ParsedFile, inputs: list[int]) -> list[list[Any]]:
    from margrave._models.parser.treebank import check_lengths

    check_lengths(table.bounds, table.where)
    return table.tokens(inputs)


def _parse(model: Any, table: ParsedFile, inputs: list[int]) -> list[list[Any]]:
    sentences = _sentences(table, inputs)
    if len(inputs) > 1 and trees.is_blank(table, inputs[1]):
        fault = f"{table.name} has no tags ({FIELDS[inputs[1]]})"
        if model.tags and BLANKS.isdisjoint(model.tags):
            doubt(ValueError(f"{fault}, which the model needs; run a tagger on it first"))
        if not model.tags and is_first(table.name):  # so it may have been trained without any
            warn(f"{fault}; if the model was trained with them, run a tagger on it first")
    return model.predict(sentences)  # type: ignore[no-any-return]


TASK = Task(
    "parser",
    "DependencyParser",
    Options,
    read_training,
    predict,
    tally,
    report,
    describe,
    strongest=lambda model, n: [],  # hashed features have no names
    findings="in_trees",
    reads_many=True,
)
