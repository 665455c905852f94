"""Feed each parser damaged input. It must soon answer, or raise an error of ours that says where.

The tests run a few seeded trials. For a longer search, with bounds checks:

    NUMBA_BOUNDSCHECK=1 python -m tests.formats.fuzzing TRIALS SEED [TARGET ...]
"""

import contextlib
import dis
import faulthandler
import functools
import io
import json
import random
import re
import shutil
import sys
import tempfile
import traceback
import warnings
from pathlib import Path

import numpy as np
import pycrfsuite
import typer

import margrave as mg
from margrave import formats
from margrave.cli.app import build_app
from margrave.compat import import_model
from margrave.formats.bif import read_bif
from margrave.formats.model_file import read_model, write_model
from margrave.solvers.registry import SOLVERS
from tests.estimators.fits import FITS
from tests.estimators.tampering import ANY_VALUE, CHANGES, changed, places
from tests.fixtures.make import FOLDER, N_PASSES, train
from tests.formats.writers import WRITERS

WORDS = [[("Ada", "N"), ("left", "V"), ("Rome", "N")], [("Go", "V")]]
TAGS = [["B-PER", "O", "B-LOC"], ["O"]]
TAGGED = [
    [(word, tag) for (word, _), tag in zip(*pair, strict=True)]
    for pair in zip(WORDS, TAGS, strict=True)
] * 2
CASES = Path(__file__).parent / "cases"
SENTENCE = {
    "tokens": ["Ada", "left", "Rome"],
    "entities": [{"type": "P", "start": 0, "end": 1}, {"type": "L", "start": 2, "end": 3}],
    "relations": [{"type": "in", "head": 0, "tail": 1}],
}
CONLLU = (
    "# text = Go on\n1-2\tGo on\t_\t_\t_\t_\t_\t_\t_\t_\n1\tGo\tgo\tVERB\tVB\t_\t0\troot\t_\t_\n"
    "2\ton\ton\tADP\tRP\t_\t1\tprt\t_\t_\n2.1\tx\t_\t_\t_\t_\t_\t_\t_\t_\n\n"
)
ARFF = (
    "% note\n@relation 'r: -C -2'\n@attribute x numeric\n@attribute 'c d' {u,'v w'}\n"
    "@attribute a {0,1}\n@attribute b {0,1}\n@data\n1.5,u,0,1\n?,'v w',1,0\n{0 2,2 1}\n"
)
BIF = (
    'network "n" { property x; }\nvariable a { type discrete [ 2 ] { y, n }; } // note\n'
    "variable b { type discrete [ 2 ] { u, v }; }\nprobability ( a ) { table 0.4, 0.6; }\n"
    "/* rows */ probability ( b | a ) { (y) 0.1, 0.9; default 0.5, 0.5; }\n"
)
RULES = (
    "at_most(1, 'B-PER') | ~has(['O', 'B-LOC'])\n(2 * count('O') - spans('LOC') >= 1).soft(0.5)\n"
    "# note\nimplies(at(-1, 'O') == 1, 'B-LOC').only_in(0)\nforbid('O', 'O')\nfix(0, 'O').soft(1)\n"
)
PIECES = [
    *"\n\r\t ,;:|#%\"'\\{}[]()@?-+.*/~&\0\x1a\x85\u2028\ufeff\xa0é²٣",
    *["", "\n\n", "0", "-1", "1e999", "1e-999", "nan", "inf", "null", "true", "[]", "{}", "99999"],
    *["9" * 20, "9" * 5000, "(" * 300, "[" * 2000, "~" * 900, "1e8*" * 50, "%x[0,0]" * 1100],
]


@functools.cache
def tagger():
    return mg.SequenceTagger(solver="perceptron", auto_calibrate=False).fit(WORDS, TAGS)


def use_templates(path):
    templates = mg.Templates(formats.text.read_text(path))
    model = mg.SequenceTagger(templates, solver="perceptron", max_iter=1, auto_calibrate=False)
    model.fit(WORDS, TAGS).predict(WORDS)
    model.get_feature_names_out()


def use_rules(path):
    tagger().predict(WORDS, mg.constraints.read(path))


TEXTS = {
    "columns": (
        formats.read_columns,
        "-DOCSTART- X O\n\n# a b c d\nAda N B-PER\n# S O\n\nGo V O\n",
    ),
    "tabs": (formats.read_columns, 'word\ttag\nNew York\tB-LOC\n""""\tO\n\nGo\tO\n'),
    "measurements": (formats.read_columns, "x y label\n" + "1.5 -2 a\n? 3,5 b\n2e3 4 a\n\n" * 8),
    **{
        name: (formats.read_columns, write(TAGGED))
        for name, (_, write) in WRITERS.items()
        if name != "columns"
    },
    "fasta": (formats.read_columns, ">p1\nMKLVVAAK\niiMMMMoo\n>p2\nMRLLIVD\niMMMMoo\n"),
    "letters": (formats.read_columns, "p1 MKLVVAAK iiMMMMoo\np2 MRLLIVD iMMMMoo\n"),
    "segmented": (functools.partial(formats.read_columns, format="segmented"), "我们 喜欢\n好\n"),
    "conllu": (formats.read_conllu, CONLLU * 2),
    "trees": (formats.read_trees, CONLLU * 2),
    "csv": (formats.read_csv, 'Title\n\nx;c;y\n1,5;"u;v";a\n?;w;b\n2;w;a\n1.234,5;w;b\n'),
    "libsvm": (formats.read_libsvm, "+1 qid:1 1:0.5 3:2 # note\n-1 2:1e-3\n1\n"),
    "arff": (formats.read_multilabel, ARFF),
    "label-lists": (formats.read_multilabel, "1,2 1:0.5 3:2\n 2:1\n2 1:1\n"),
    "label-flags": (
        formats.read_multilabel,
        "x,c,label_a,label_b\n1.5,u,0,1\n2.5,v,1,1\n3,u,1,0\n",
    ),
    "crfsuite": (
        functools.partial(formats.read_crfsuite, return_weights=True),
        "@weight:2\nA\tw=a\tn:3\nB\tw=\\:\n\nA\tw=b\n",
    ),
    "svmhmm": (formats.read_svmhmm, "1 qid:1 1:0.5 3:2 # note\n2 qid:1 2:1\n1 qid:2 1:1\n"),
    "relations": (formats.read_relations, json.dumps([SENTENCE] * 2, indent=0)),
    "lines of relations": (formats.read_relations, (json.dumps(SENTENCE) + "\n") * 2),
    "documents": (formats.read_relations, (CASES / "document-offsets.jsonl").read_text()),
    "pairs": (formats.read_relations, (CASES / "subject-object.json").read_text()),
    "bif": (read_bif, BIF),
    "crf++": (use_templates, "# note\nU0:%x[0,0]\nU1:%x[-1,0]/%x[1,1]\nB\nB1:%x[0,1]\n"),
    "wapiti": (use_templates, 'u:%X[0,0] # note\n*:%m[-1,0,"^\\u.?"]/%t[@1,1,"a*$"]\nb\n'),
    "rules": (use_rules, RULES),
}
TASK_FILES = {
    "tagger": TEXTS["columns"][1],
    "hmm": TEXTS["columns"][1],
    "classifier": TEXTS["csv"][1],
    "network": TEXTS["csv"][1],
    "multilabel": ARFF,
    "relations": TEXTS["lines of relations"][1],
    "parser": CONLLU,
}
commands = functools.cache(lambda: typer.main.get_command(build_app()))


def damaged_text(text, rng):
    parts = re.findall(r"\w+|\W", text)
    for _ in range(rng.choice([1, 1, 2, 5])):
        at, other = rng.randrange(len(parts) + 1), rng.randrange(len(parts) + 1)
        copied = parts[other : other + rng.choice([1, 1, 8])]
        new = rng.choice([[], copied, [rng.choice(PIECES)], [rng.choice(PIECES)]])
        parts[at : at + rng.choice([0, 1, 1, 1, 6, len(parts)])] = new
    data = "".join(parts).encode(rng.choice(["utf-8"] * 9 + ["utf-16-le"]))
    return damaged_bytes(data, rng) if rng.random() < 0.05 else data


def damaged_bytes(data, rng):
    at = rng.randrange(len(data) + 1)
    new = rng.choice([rng.randbytes(1), b"\0", b"\1", b"\xff\xff\xff\x7f"])
    return data[:at] + new + data[at + len(new) :]


def one_entry(value):
    def change(old):
        new = old.copy()
        new.reshape(-1)[old.size // 2 :][:1] = np.array(value).astype(old.dtype)
        return new

    return change


MORE_CHANGES = {
    int: {"zero": lambda old: 0, "large": lambda old: 10**5, "vast": lambda old: 10**400},
    float: {"nan": lambda old: np.nan, "infinite": lambda old: np.inf},
    str: {"empty": lambda old: "", "other": lambda old: old + "\ud800"},
    list: {"reversed": lambda old: old[::-1], "nested": lambda old: [old]},
    dict: {"less": lambda old: dict(list(old.items())[1:])},
    np.ndarray: {
        **{f"one is {value}": one_entry(value) for value in (-1, 0, 7, 10**6, 1e308, np.nan)},
        **{kind: lambda old, kind=kind: old.astype(kind) for kind in ("u1", "u8", "f2", "?")},
        "empty": lambda old: old[:0],
    },
}


def write_damaged_model(source, path, rng, within=()):
    """Change one value, with a valid checksum, and say which."""
    content = read_model(source)
    # Choosing by kind of place keeps long lists from taking all the trials.
    kinds = {}
    for place, value in list(places(functools.reduce(dict.get, within, content), within))[1:]:
        kinds.setdefault(tuple(key for key in place if type(key) is str), []).append((place, value))
    arrays = [own for own in kinds.values() if any(type(v) is np.ndarray for _, v in own)]
    place, value = rng.choice(rng.choice((rng.random() < 0.5 and arrays) or list(kinds.values())))
    own = CHANGES.get(type(value), {}) | MORE_CHANGES.get(type(value), {})
    name, change = rng.choice(list(rng.choice([own | ANY_VALUE, own or ANY_VALUE]).items()))
    write_model(path, changed(content, place, change))
    return f"{place}: {name}"


def text_trial(name, path, rng):
    read, text = TEXTS[name]
    path.write_bytes(data := damaged_text(text, rng) if rng else text.encode())
    return repr(data), lambda: read(path)


def model_trial(name, path, rng):
    make, data = FITS[name]
    source, structure = FOLDER / f"{name}.margrave", make().get_params(False).get("structure")
    change = write_damaged_model(source, path, rng) if rng else shutil.copy(source, path)

    def use():
        model, X = mg.load(path, structure=structure), data()[0][:3]
        model.predict(X)
        if hasattr(model, "strongest_weights"):
            model.strongest_weights()

    return change, use


def checkpoint_trial(solver, path, rng):
    source = FOLDER / f"{solver}.checkpoint"
    change = write_damaged_model(source, path, rng) if rng else shutil.copy(source, path)
    return change, lambda: train(solver, path, max_iter=N_PASSES + 2)


def command(*words):
    with contextlib.redirect_stdout(io.TextIOWrapper(io.BytesIO())):
        commands()(list(map(str, words)), standalone_mode=False)


def command_trial(task, path, rng):
    """Change what only the command line reads: the history, and how the training file was read."""
    source, data = path.with_suffix(f".{task}"), path.with_suffix(".data")
    if not rng:
        data.write_text(TASK_FILES[task])
        command("train", task, data, "-o", source, "--max-iter", 1)
    change = (
        write_damaged_model(source, path, rng, ("plain",)) if rng else shutil.copy(source, path)
    )
    words = rng.choice(["predict", "evaluate", "inspect"]) if rng else "predict"
    return change, lambda: command(words, path, *[data] * (words != "inspect"))


def crfsuite_trial(path, rng):
    trainer = pycrfsuite.Trainer(params={"max_iterations": 3}, verbose=False)
    trainer.append([["a"], ["b", "c"], ["a"]], ["A", "B", "B"])
    trainer.train(str(path))
    while rng:  # most of the file is empty hash tables, which are never read
        old = path.read_bytes()
        at = max(rng.choice(np.flatnonzero(list(old))) - 2, 0)
        path.write_bytes(old[:at] + damaged_bytes(old[at : at + 8], rng) + old[at + 8 :])
        if rng.random() < 0.7:
            break
    return "", lambda: import_model(path).predict([[["a"], ["c"]]])


# Each writes a file, sound if there is no generator; it returns a description, and the file's use.
TARGETS = {
    **{name: functools.partial(text_trial, name) for name in TEXTS},
    **{f"{name}.margrave": functools.partial(model_trial, name) for name in FITS},
    **{f"{name}.checkpoint": functools.partial(checkpoint_trial, name) for name in SOLVERS},
    **{f"{task}.command": functools.partial(command_trial, task) for task in TASK_FILES},
    "model.crfsuite": crfsuite_trial,
}
# What names the place, besides the file's name, where the code at fault was given no file.
PLACES = {"crf++": "template", "wapiti": "template", "rules": "rule", "command": "the model"}
PLACES["tagger-attributes.margrave"] = "the keys of the tokens"  # a vocabulary of other words
PLACES["own-parts.margrave"] = "example"  # only its owner's function knows the number of weights


def is_clean_refusal(error, target, path, change=""):
    """Say whether an error was raised by a statement of ours, and names its place."""
    last = error.__traceback__
    while last.tb_next:
        last = last.tb_next
    code, module = last.tb_frame.f_code, last.tb_frame.f_globals["__name__"]
    is_ours = (
        module.startswith("margrave") and dis.opname[code.co_code[last.tb_lasti]] == "RAISE_VARARGS"
    )
    places = [str(path), PLACES.get(target), PLACES.get(target.rpartition(".")[2])]
    places += re.findall(r"^\('parameters', '(\w+)'", str(change))  # which a user could also set
    is_placed = any(place in str(error) for place in filter(None, places))
    return isinstance(error, ValueError | TypeError) and is_ours and is_placed


def fuzz(target, n_trials, seed, path):
    """Return a line for each distinct fault, and the number of inputs that were refused."""
    rng, faults, n_refused = random.Random(f"{target} {seed}"), {}, 0
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        TARGETS[target](path, None)[1]()
        for _ in range(n_trials):
            change, use = TARGETS[target](path, rng)
            path.with_suffix(".trial").write_text(f"{target} {change}")  # outlasts a crash
            try:
                use()
            except Exception as error:
                if is_clean_refusal(error, target, path, change):
                    n_refused += 1
                    continue
                frame = traceback.extract_tb(error.__traceback__)[-1]
                place = f"{Path(frame.filename).name}:{frame.lineno}"
                faults.setdefault(place, f"{target} {change:.300}: {error!r:.120} at {place}")
    return list(faults.values()), n_refused


def main(n_trials, seed, *targets):
    faulthandler.enable()
    path = Path(tempfile.mkdtemp()) / "input"
    print(f"The latest input is {path}")
    for target in targets or TARGETS:
        faults, n_refused = fuzz(target, int(n_trials), seed, path)
        print(f"{target}: {n_refused} of {n_trials} refused", *faults, sep="\n  ", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
