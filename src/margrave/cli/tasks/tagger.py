"""The sequence tagger, and what it shares with other models of sequences."""

import re
from dataclasses import asdict, dataclass
from itertools import chain
from typing import Annotated, Any

import margrave as mg
from margrave.cli.options import Reading, option
from margrave.cli.output import Grid, percent, score_grid
from margrave.cli.tasks.base import Examples, Task
from margrave.cli.tasks.token_files import TokenFile, read_later, read_training
from margrave.formats.text import display_name, read_text
from margrave.formats.wording import count_of


class SequenceTask(Task):
    """A model that labels each token of a file."""

    def read_training(self, path: str, reading: Reading, dev: str | None) -> list[Examples]:
        files, layout = read_training(path, reading, dev, takes_attributes=False)
        return [_examples(file, layout) for file in files]

    def inputs(self, model: Any, path: str, reading: Reading) -> list[Any]:
        """Return a file's sequences as the model takes them. The file may have labels or not."""
        X = read_later(model, path, reading, labelled=False).X
        if not X:
            raise ValueError(f"{display_name(path)} holds no tokens")
        return self.adapt(model, X)

    def predict(self, model: Any, path: str, reading: Reading) -> str:
        file = read_later(model, path, reading, labelled=False)
        predicted = model.predict(self.adapt(model, file.X)) if file.X else []
        return file.with_predictions(as_cells(model, predicted), None)

    def evaluate(self, model: Any, path: str, reading: Reading) -> dict[str, Any]:
        from margrave.metrics import tagging_report

        file = read_later(model, path, reading, labelled=True)
        truth = file.labels()
        # A model trained in Python may have integer labels, which a file spells as text.
        predicted = [list(map(str, labels)) for labels in model.predict(self.adapt(model, file.X))]
        sizes = {"n_sequences": len(truth), "n_tokens": sum(map(len, truth))}
        mark = (getattr(model, "file_layout_", None) or {}).get("unknown_label")
        if not any(mark in labels for labels in truth):
            return tagging_report(truth, predicted) | sizes
        # Any span could run through an unknown token, so there are no span scores.
        pairs = zip(chain.from_iterable(truth), chain.from_iterable(predicted), strict=True)
        hits = [true == given for true, given in pairs if true != mark]
        if not hits:
            raise ValueError(f"every label in {display_name(path)} is unknown ({mark})")
        counted = {"n_tokens": len(hits), "n_unknown": sizes["n_tokens"] - len(hits)}
        return {"accuracy": sum(hits) / len(hits)} | sizes | counted

    def tabulate(self, scores: dict[str, Any]) -> list[Grid]:
        totals = [scores["n_sequences"], scores["n_tokens"], percent(scores["accuracy"])]
        grids = [Grid(["Sequences", "Tokens", "Accuracy %"], [totals])]
        if "n_unknown" in scores:
            grids.append(Grid(["Unknown tokens, not counted"], [[scores["n_unknown"]]]))
        if "f1" in scores:
            named = [*scores["types"].items(), ("(all)", scores), ("(strict)", scores["strict"])]
            grids.append(score_grid("Spans", named))
        return grids

    def adapt(self, model: Any, X: list[list[Any]]) -> list[list[Any]]:
        """Return sequences that were read as text in the form that the model takes."""
        return X


@dataclass(frozen=True)
class TaggerTask(SequenceTask):
    """Train a sequence tagger on a column file, CoNLL-U, or CRFsuite's or SVM-hmm's files.

    A column file has one token a line, its label in the last column, and a blank line between
    sequences. On CoNLL-U the tagger learns UPOS from FORM.
    """

    name = "tagger"
    estimator = "SequenceTagger"
    reads_many = True

    template: Annotated[
        str | None,
        option(metavar="FILE", help="CRF++ or Wapiti templates, in place of the word features."),
    ] = None
    min_count: Annotated[
        int | None, option(metavar="N", help="Drop features seen fewer times than this.")
    ] = None
    hash_bits: Annotated[
        int | None, option(metavar="N", help="Hash the features into 2^N slots.")
    ] = None
    tag_scheme: Annotated[
        str | None,
        option(metavar="NAME", help="IOB1, IOB2, BIOES, BILOU or none, if not the one detected."),
    ] = None
    unknown_label: Annotated[
        str | None, option(metavar="MARK", help="The label of tokens whose label is not known.")
    ] = None

    def read_training(self, path: str, reading: Reading, dev: str | None) -> list[Examples]:
        files, layout = read_training(path, reading, dev, takes_attributes=self.template is None)
        if self.unknown_label is not None:
            layout["unknown_label"] = self.unknown_label
        return [_examples(file, layout) for file in files]

    def predict_confidence(self, model: Any, path: str, reading: Reading) -> str:
        file = read_later(model, path, reading, labelled=False)
        found = model.predict_confidence(file.X) if file.X else []
        shares = [f"{share:.4f}" for sequence in found for share in sequence.tokens]
        return file.with_predictions(as_cells(model, [each.labels for each in found]), shares)

    def parameters(self) -> dict[str, Any]:
        given = {name: value for name, value in asdict(self).items() if value is not None}
        given.pop("unknown_label", None)
        if self.tag_scheme is not None:
            special = {"none": None, "auto": "auto"}
            given["tag_scheme"] = special.get(self.tag_scheme.lower(), self.tag_scheme.upper())
        if self.template is not None:
            text = read_text(given.pop("template"))
            try:
                given["features"] = mg.Templates(text)
            except ValueError as error:
                raise ValueError(f"{display_name(self.template)}: {error}") from None
        return given

    def sources(self) -> list[str | None]:
        return [self.template]

    def describe(self, model: Any) -> dict[str, Any]:
        return {"n_features": model.n_features_, "tag_scheme": model.tag_scheme_}


def _examples(file: TokenFile, layout: dict[str, Any]) -> Examples:
    y: list[list[Any]] = file.labels()
    mark, cells = layout.get("unknown_label"), list(chain.from_iterable(y))
    sizes = {"sequence": len(y), "token": len(cells), "label": len(set(cells) - {mark})}
    summary = ", ".join(count_of(size, noun) for noun, size in sizes.items())
    if mark is not None:
        y = [[None if label == mark else label for label in labels] for labels in y]
        summary += f"; {count_of(cells.count(mark), 'token')} marked unknown"
    return Examples(file.X, y, layout, summary, file.weights)


def as_cells(model: Any, predicted: list[list[Any]]) -> list[str]:
    if any(re.search("[\t\r\n]", str(name)) for name in model.classes_):
        raise ValueError("the model has a label with a tab or a line end, which no file can hold")
    return list(map(str, chain.from_iterable(predicted)))
