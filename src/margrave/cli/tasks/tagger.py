"""The sequence tagger. HMMs predict and are scored in the same way, with their own reader."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from itertools import chain
from typing import Any

import margrave as mg
from margrave.cli.options import Reading, given, option
from margrave.cli.output import percent, score_grid, sizes, totals_grid
from margrave.cli.tasks import token_files
from margrave.cli.tasks.base import Examples, Judged, Report, Tally, Task
from margrave.cli.tasks.feature_options import FeatureOptions
from margrave.cli.tasks.token_files import ColumnKinds, TokenFile
from margrave.formats.layout import FileLayout
from margrave.formats.text import display_name, read_text
from margrave.formats.tokens.named import NamedTokens
from margrave.formats.tokens.parsed_file import restore
from margrave.formats.wording import count_of

Reader = Callable[..., TokenFile]  # with the arguments of `read_later`


@dataclass(frozen=True)
class Options(FeatureOptions, ColumnKinds):
    """Train a sequence tagger on a file of tokens and their labels.

    It reads column files, CSV, CoNLL-U, JSON Lines, word/TAG text, a sequence a line, WebAnno TSV,
    FASTA, XML, and CRFsuite's and SVM-hmm's files. `margrave check tagger FILE` shows how.
    """

    template: str | None = option(
        "FILE", "CRF++ or Wapiti templates, in place of the word features."
    )
    min_count: int | None = option("N", "Drop features seen fewer times than this.")
    hash_bits: int | None = option("N", "Hash the features into 2^N slots.")
    all_pairs: bool | None = option(
        "--all-pairs", "Give rare features a weight for every label, however many there are."
    )
    tag_scheme: str | None = option(
        "NAME", "Such as IOB2, BIOES, BMES, IO or none, if not the one detected."
    )
    order: int | None = option("N", "With 2, a label depends on the two before it.")
    n_hidden: int | None = option("N", "Give each label N hidden states.")
    decoder: str | None = option("NAME", "How the model predicts: viterbi or min-risk.")
    unknown_label: str | None = option("MARK", "The label of tokens whose label is not known.")
    scale: bool | None = option(
        "--scale/--no-scale", "Make the units of numbers not matter (the default)."
    )


def parameters(options: Options) -> dict[str, Any]:
    chosen = given(options)
    if (scheme := options.tag_scheme) is not None:
        chosen["tag_scheme"] = {"none": None, "auto": "auto"}.get(scheme.lower(), scheme.upper())
    if options.template is not None:
        text = read_text(options.template)
        try:
            chosen["features"] = mg.Templates(text)
        except ValueError as error:
            raise ValueError(f"{display_name(options.template)}: {error}") from None
    return chosen | options.parameters(chosen.get("features", "auto"))


def read_training(options: Options, reading: Reading, path: str, dev: str | None) -> list[Examples]:
    has_templates = options.template is not None  # which read every column as text
    if has_templates and options.numeric is not None:
        raise ValueError("templates read columns as text, so --numeric does not apply")
    files, layout = token_files.read_training(
        reading,
        path,
        dev,
        takes_attributes=not has_templates,
        kinds=None if has_templates else options,
    )
    if options.hash_bits or options.min_count:  # the model is to hold no text that lacks a weight
        layout.pop("tags", None)
    if options.unknown_label is not None:
        layout["unknown_label"] = options.unknown_label
    return [examples_of(_for_tagger(file, layout), layout) for file in files]


def read_like(reading: Reading, layout: dict[str, Any], path: str) -> Examples:
    return examples_of(_for_tagger(token_files.read_like(layout, reading, path), layout), layout)


def read_later(model: Any, reading: Reading, path: str, *, labelled: bool) -> TokenFile:
    file = token_files.read_later(model, reading, path, labelled=labelled)
    return _for_tagger(file, getattr(model, "file_layout_", {}))


def _for_tagger(file: TokenFile, saved: dict[str, Any]) -> TokenFile:
    """Turn measurements into arrays, and give columns the names in the training file's header."""
    if not (saved.get("columns") and file.X):
        return file
    layout = restore(FileLayout, saved)
    if len(layout.measurements) == (width := len(layout.columns)):
        import numpy as np  # here, so that help does not wait for it

        return file._replace(X=[np.reshape(sequence, (-1, width)) for sequence in file.X])
    if not (layout.names and layout.format in ("columns", "csv")):
        return file
    names = [layout.names[k] for k in layout.columns]
    return file._replace(X=[NamedTokens(file.X[0], names, "the file"), *file.X[1:]])


def examples_of(file: TokenFile, layout: dict[str, Any]) -> Examples:
    mark = layout.get("unknown_label")
    y = [[None if label == mark else label for label in labels] for labels in file.labels()]
    cells = list(chain.from_iterable(y))
    summary = sizes({"sequence": len(y), "token": len(cells), "label": len(set(cells) - {None})})
    measured = [str(layout["columns"][each["input"]]) for each in layout.get("measurements", ())]
    if measured:
        summary += f"; measurements in column{'s' * (len(measured) > 1)} {','.join(measured):.60}"
    if None in cells:
        summary += f"; {count_of(cells.count(None), 'token')} marked unknown"
    return file.describe(Examples(file.X, y, layout, summary, file.weights))


def predict(model: Any, reading: Reading, path: str, read: Reader = read_later) -> str:
    file = read(model, reading, path, labelled=False)
    return file.with_predictions(as_cells(model, model.predict(file.X) if file.X else []), None)


def predict_confidence(model: Any, reading: Reading, path: str) -> str:
    file = read_later(model, reading, path, labelled=False)
    found = model.predict_confidence(file.X) if file.X else []
    shares = [f"{share:.4f}" for sequence in found for share in sequence.tokens]
    return file.with_predictions(as_cells(model, [each.labels for each in found]), shares)


def as_cells(model: Any, predicted: list[list[Any]]) -> list[str]:
    require_writable(model.classes_)
    return list(map(str, chain.from_iterable(predicted)))


def require_writable(labels: Any) -> None:
    if any(re.search("[\t\r\n]", str(name)) for name in labels):
        raise ValueError("the model has a label with a tab or a line end, which no file can hold")


def judge(model: Any, reading: Reading, path: str, read: Reader = read_later) -> Judged:
    from margrave.metrics.tagging import tally_tags

    file = read(model, reading, path, labelled=True)
    truth = file.labels()
    # A model trained in Python may have integer labels, which a file spells as text.
    predicted = [list(map(str, labels)) for labels in model.predict(file.X)]
    counts: Tally = Counter(sequences=len(truth), unknown=sum(y.count(None) for y in truth))
    if counts["unknown"] < sum(map(len, truth)):
        counts.update(tally_tags(truth, predicted))

    def mistakes() -> list[Any]:
        from margrave.metrics.spans import label_mistakes

        return label_mistakes(truth, predicted)

    return Judged(counts, file.describe(Examples(file.X, truth, {}, "")), mistakes)


def tally(model: Any, reading: Reading, path: str, read: Reader = read_later) -> Tally:
    return judge(model, reading, path, read).tally


def unlabelled(model: Any, reading: Reading, path: str, read: Reader = read_later) -> Examples:
    file = read(model, reading, path, labelled=False)
    return file.describe(Examples(file.X, None, {}, ""))


def report(model: Any, tally: Tally, name: str) -> Report:
    from margrave.metrics.tagging import tagging_scores

    counts = {"n_sequences": tally["sequences"], "n_tokens": tally["tokens"]}
    if not counts["n_tokens"]:
        raise ValueError(f"every label in {name} is unknown")
    scores, details = tagging_scores(tally, by_label=True), []
    if n_unknown := tally["unknown"]:  # any span could run through an unknown token
        scores = {"accuracy": scores["accuracy"]} if "f1" in scores else scores
        counts["n_unknown"] = n_unknown
        details = [totals_grid({"Unknown tokens, not counted": n_unknown})]
    if "f1" in scores:
        named = [*scores["types"].items(), ("(all)", scores), ("(strict)", scores["strict"])]
        details.append(score_grid("Spans", named))
    elif "labels" in scores:
        details.append(score_grid("Label", scores["labels"].items()))
    accuracy = percent(scores["accuracy"])
    totals = {"Sequences": tally["sequences"], "Tokens": tally["tokens"], "Accuracy %": accuracy}
    return scores | counts, [totals_grid(totals), *details]


def describe(model: Any) -> dict[str, Any]:
    facts = {"n_features": model.n_features_, "tag_scheme": model.tag_scheme_}
    return facts | ({"pretrained": model.pretrained_} if model.pretrained_ else {})


TASK = Task(
    "tagger",
    "SequenceTagger",
    Options,
    read_training,
    predict,
    tally,
    report,
    describe,
    parameters=parameters,
    sources=lambda options: [options.template, *options.files()],
    judge=judge,
    unlabelled=unlabelled,
    weights_of=lambda model, n, label: model.strongest_weights(n, label),
    predict_confidence=predict_confidence,
    findings="in_sequences",
    reads_many=True,
    read_like=read_like,
)
