"""What solvers declare, and how they are found."""

import ast
import io
import pickle
import subprocess
import sys
from pathlib import Path

import pytest
from sklearn.base import clone

import margrave as mg
from margrave import solvers
from margrave.solvers.cluster.runs import check_solver
from margrave.solvers.registry import HOMES, SOLVERS
from tests.solvers.problems import blobs, candidates
from tests.solvers.rsd.test_rsd import ElasticNet


def imported_by(code):
    command = [sys.executable, "-c", f"import sys; {code}; print(*sys.modules)"]
    return set(subprocess.run(command, capture_output=True, text=True, check=True).stdout.split())


def test_the_names_need_nothing_heavy():
    modules = imported_by("from margrave.solvers.registry import SOLVERS; list(SOLVERS)")
    assert not modules & {"numpy", "numba", "sklearn"}


def test_a_name_imports_only_its_solver():
    modules = imported_by("from margrave.solvers.registry import resolve; resolve('dcd', 'linear')")
    homes = {f"margrave.solvers.{home.partition(':')[0]}" for home in HOMES.values()}
    assert modules & homes == {"margrave.solvers.dual.dcd"}


def test_type_checkers_see_every_solver():
    nodes = ast.walk(ast.parse(Path(solvers.__file__).read_text()))
    imports = [node for node in nodes if isinstance(node, ast.ImportFrom)]
    seen = {f"{node.module}:{one.asname}" for node in imports for one in node.names if one.asname}
    assert seen == {f"margrave.solvers.{home}" for home in HOMES.values()}


@pytest.mark.parametrize("name", SOLVERS)
def test_a_pickle_holds_the_public_name_and_the_options(name):
    solver, asked = SOLVERS[name](), []

    class Watcher(pickle.Unpickler):
        def find_class(self, *address):
            asked.append(address)
            return super().find_class(*address)

    copy = Watcher(io.BytesIO(pickle.dumps(solver))).load()
    assert asked == [("margrave.solvers", type(solver).__name__)]
    assert (copy.name, vars(copy)) == (name, solver.get_params())


def test_a_subclass_keeps_its_own_module_and_constructor():
    class Patient(solvers.DCD):
        def __init__(self, factor=1):
            super().__init__(sweeps=10 * factor)
            self.factor = factor

    solver = clone(Patient(2))
    assert (Patient.__module__, solver.name, solver.sweeps) == (__name__, "dcd", 20)


@pytest.mark.parametrize("name", [name for name in SOLVERS if name != "rsd"])
def test_a_regulariser_is_never_ignored(name):
    problem = candidates().problem()
    problem.regularizer = ElasticNet()
    with pytest.raises(ValueError, match=rf"'{name}' cannot .* regularizer; these can: rsd$"):
        SOLVERS[name]()._start(problem)


def test_a_cluster_names_the_solvers_that_it_takes():
    able = "perceptron, margin-perceptron, parallel-perceptron, dcd, ms-dcd, demi-dcd, lbfgs"
    with pytest.raises(ValueError, match=f"'sgd' cannot train on a cluster; these can: {able}$"):
        check_solver(solvers.SGD())


@pytest.mark.parametrize("value", [-1, "many", [1]])
@pytest.mark.parametrize(
    ("name", "option"), [(name, one) for name, cls in SOLVERS.items() for one in cls().get_params()]
)
def test_every_option_is_checked(name, option, value):
    with pytest.raises(ValueError, match=f"^{option} must be"):
        mg.Classifier(solver=SOLVERS[name](**{option: value})).fit(*blobs())
