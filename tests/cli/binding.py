"""Print, for each kind of model, the kernels that it binds and those that `compile` lists.

Run as ``python -m tests.cli.binding FOLDER``. A kernel stays bound, so each kind gets a fork.
"""

import contextlib
import inspect
import json
import multiprocessing
import sys
from collections import defaultdict
from pathlib import Path

import pycrfsuite

import margrave as mg
from margrave._jit.decorators import KERNELS
from margrave.cli.compile import kernels_for
from margrave.constraints import at_most
from margrave.formats.model_file import read_model
from tests.estimators.fits import EXAMPLES
from tests.fixtures.make import COMMANDS, FOLDER, MODELS, command

WAYS = "predict", "decision_function", "impute", "log_likelihood", "encode"
FILES = {name: files for name, (_, files, _) in COMMANDS.items()}
RICHER = "tagger-hidden", "tagger-segments", "entities-segments"  # some ways refuse some rules
TOKENS = [["a", "b"], ["b"], ["c"]]


def use_in_python(name):
    make, data = MODELS[name]
    structure = make().get_params(deep=False).get("structure")
    model, (X, y) = mg.load_predictor(FOLDER / f"{name}.margrave", structure=structure), data()
    for way in [getattr(model, x, None) for x in dir(model) if x.startswith(WAYS)]:
        # hmmlearn takes no missing readings.
        if not inspect.ismethod(way) or (way.__name__ == "encode" and "gaussian" in name):
            continue
        if name == "tagger-hidden" and way.__name__ == "predict_nbest":
            continue
        parameters = inspect.signature(way).parameters
        way(X)
        way(X[:1])
        if "constraints" in parameters and name not in ("relations", "entities"):
            with contextlib.suppress(*[ValueError] * (name in RICHER)):
                way(X[:3], constraints=at_most(1, model.classes_.tolist()[-1]))
        if "decoder" in parameters:
            way(X, decoder="min-risk")
    model.score(X, y)
    if hasattr(model, "explain") and name != "tagger-hidden":
        model.explain(X[0])


def use_in_commands(name):
    files = FOLDER / f"{name}.margrave", EXAMPLES / FILES[name].format("test")
    command("predict", *files)
    command("evaluate", *files)
    if name in ("command-tagger", "command-entities"):
        command("predict", *files, "--confidence")
        command("explain", *files)


def use_as_crfsuite(path):
    tagger = mg.compat.CRF(model_filename=str(path)).tagger_
    tagger.probability(tagger.tag(TOKENS))
    tagger.marginal("x", 0)


def bound_and_listed(paths):
    for path in paths:
        if path.suffix == ".crfsuite":
            use_as_crfsuite(path)
        else:
            (use_in_commands if path.stem in FILES else use_in_python)(path.stem)
    bound = [kernel.name for kernel in KERNELS if kernel.address]
    return bound, [kernel.name for kernel in kernels_for([str(paths[0])])]


def main(folder):
    kinds = defaultdict(list, CRFsuite=[folder / "model.crfsuite"])
    trainer = pycrfsuite.Trainer(verbose=False)
    trainer.append(TOKENS, ["x", "y", "x"])
    trainer.train(str(folder / "model.crfsuite"))
    for path in sorted(FOLDER.glob("*.margrave")):
        kinds[read_model(path)["kind"]].append(path)
    with multiprocessing.get_context("fork").Pool(1, maxtasksperchild=1) as pool:
        found = dict(zip(kinds, pool.map(bound_and_listed, kinds.values(), 1), strict=True))
    (folder / "kernels.json").write_text(json.dumps(found))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
