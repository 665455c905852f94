"""Write tagged sequences in each format, from its definition and without Margrave."""

import csv
import io
import json
from xml.sax.saxutils import escape


def table(rows, separator=","):
    text = io.StringIO()
    csv.writer(text, delimiter=separator, lineterminator="\n").writerows(rows)
    return text.getvalue()


def rows(sequences):
    """Yield each token's sentence and position, counted from 1, with its word and its tag."""
    for s, sequence in enumerate(sequences, 1):
        for k, (word, tag) in enumerate(sequence, 1):
            yield s, k, word, tag


def blocks(sequences, line, start=""):
    return start + "".join(
        "".join(line(k, word, tag) + "\n" for k, (word, tag) in enumerate(sequence, 1)) + "\n"
        for sequence in sequences
    )


def sides(sequences):
    return [list(map(list, zip(*sequence, strict=True))) for sequence in sequences]


def webanno(sequences):
    lines, number = ["#FORMAT=WebAnno TSV 3.3", "#T_SP=custom.Entity|identifier|value", ""], 0
    for s, k, word, tag in rows(sequences):
        lines += ["", "#Text=..."] * (k == 1)
        number += tag[0] == "B"
        cells = "_\t_" if tag == "O" else f"*[{number}]\t{tag[2:]}[{number}]"
        word = "".join("\\" * (char in "\\[]|_;*") + char for char in word)
        lines.append(f"{s}-{k}\t0-1\t{word}\t{cells}\t")
    return "\n".join(lines) + "\n"


def inline_xml(sequence):
    parts = []
    for k, (word, tag) in enumerate(sequence):
        goes_on = [after[0] for _, after in sequence[k + 1 : k + 2]] == ["I"]
        start, end = (
            f"<{tag[2:]}>" * (tag[0] == "B"),
            f"</{tag[2:]}>" * (tag != "O" and not goes_on),
        )
        parts.append(start + escape(word) + end)
    return f"<s>{' '.join(parts)}</s>\n"


def elements(sequence):
    return "<s>" + " ".join(f"<{tag}>{escape(word)}</{tag}>" for word, tag in sequence) + "</s>\n"


# Each layout's format, and its writer.
WRITERS = {
    "columns": ("columns", lambda s: blocks(s, lambda k, w, t: f"{w} {t}")),
    "numbered": ("columns", lambda s: blocks(s, lambda k, w, t: f"{k}\t{w}\t{t}\t-\tann{k % 2}")),
    "numbered without blank lines": (
        "columns",
        lambda s: "".join(f"{k}\t{w}\t{t}\n" for _, k, w, t in rows(s)),
    ),
    "ids in tsv": (
        "columns",
        lambda s: "sent_id\tword\ttag\n" + "".join(f"{n}\t{w}\t{t}\n" for n, _, w, t in rows(s)),
    ),
    "first ids in tsv": (
        "columns",
        lambda s: (
            "Sentence #\tWord\tTag\n"
            + "".join(f"{f'Sentence: {n}' * (k == 1)}\t{w}\t{t}\n" for n, k, w, t in rows(s))
        ),
    ),
    "ids in csv": (
        "csv",
        lambda s: (
            table([["", "sentence_id", "words", "labels"]])
            + table([i, n, w, t] for i, (n, _, w, t) in enumerate(rows(s)))
        ),
    ),
    "first ids in csv": (
        "csv",
        lambda s: (
            table([["Sentence #", "Word", "Tag"]], ";")
            + table(([f"Sentence: {n}" * (k == 1), w, t] for n, k, w, t in rows(s)), ";")
        ),
    ),
    "csv with empty rows": (
        "csv",
        lambda s: "word,tag\n" + "".join(table(sequence) + ",\n" for sequence in s),
    ),
    "conllu plus": (
        "conllu",
        lambda s: blocks(s, lambda k, w, t: f"{k}\t{w}\t{t}", "# global.columns = ID FORM X:NE\n"),
    ),
    "jsonl": (
        "json",
        lambda s: "".join(
            json.dumps({"tags": t, "id": 1, "tokens": w}) + "\n" for w, t in sides(s)
        ),
    ),
    "json": (
        "json",
        lambda s: json.dumps([{"words": w, "labels": t} for w, t in sides(s)], indent=1),
    ),
    "slashes": ("word-tag", lambda s: "".join(" ".join(map("/".join, own)) + "\n" for own in s)),
    "underscores": (
        "word-tag",
        lambda s: "".join(" ".join(map("_".join, own)) + "\n" for own in s),
    ),
    "sentences": (
        "lines",
        lambda s: "".join(f"{' '.join(w)}\t{' '.join(t)}\n" for w, t in sides(s)),
    ),
    "sentences in csv": (
        "lines",
        lambda s: table([["text", "labels"], *([" ".join(w), " ".join(t)] for w, t in sides(s))]),
    ),
    "lists in csv": ("lines", lambda s: table([["tokens", "ner_tags"], *sides(s)])),
    "webanno": ("webanno", webanno),
    "elements": ("xml", lambda s: f"<all>\n{''.join(map(elements, s))}</all>\n"),
    "inline": ("xml", lambda s: f"<?xml version='1.0'?>\n<all>{''.join(map(inline_xml, s))}</all>"),
}
