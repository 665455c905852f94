"""What is public keeps working: a line of public.txt changes only with a step in the changelog."""

import inspect

import pytest

import margrave as mg
from tests.fixtures.make import FOLDER, MODELS
from tests.release import surface
from tests.release.make import LISTING, PAGES, pages, updated

PROMISED = LISTING.read_text(encoding="utf-8").splitlines()
RERUN = "run `python -m tests.release.make`"


def test_nothing_public_is_changed_or_removed():
    lost = sorted(set(PROMISED) - set(surface.listing()))
    assert not lost, f"mend the code or, if users gain, quote these in the changelog and {RERUN}"


def test_a_line_goes_only_if_the_changelog_quotes_it():
    promised, current = ["f", "f(C=1)", "f(tol=1)"], ["f", "f(C=2)"]
    lines = updated(promised, current, "`f(C=1)` is now 2: pass it. `f` is faster; f(tol=1)")
    assert lines == ["f", "f(C=2)", "f(tol=1)"]


def test_everything_public_is_listed():
    new = sorted(set(surface.listing()) - set(PROMISED))
    assert not new, f"make these private, or {RERUN} to promise them"


@pytest.mark.parametrize("module", list(surface.modules()), ids=lambda module: module.__name__)
def test_a_module_shows_only_what_it_exports(module):
    for name in set(dir(module)) - set(module.__all__):
        own_file = f"{module.__name__}.{name}"
        assert name[0] == "_" or getattr(getattr(module, name), "__name__", None) == own_file


def test_docstrings_name_the_parameters():
    wrong = {}
    for name, value in surface.everything().items():
        if inspect.isclass(value) or inspect.isroutine(value):
            taken = sorted(each.name for each in surface.parameters(value))
            heading = "Attributes" if hasattr(value, "_fields") and taken else "Parameters"
            named = sorted(surface.documented(value, heading))
            if not value.__doc__ or taken != named:
                wrong[name] = set(taken) ^ set(named)
    assert not wrong


@pytest.mark.filterwarnings("ignore:.*break a hard rule")
def test_docstrings_name_the_fitted_attributes():
    """The listing takes them from there, so those that are named must exist too."""
    found = {}
    for name, (make, data) in MODELS.items():
        structure = make().get_params(deep=False).get("structure")
        loaded = mg.load(FOLDER / f"{name}.margrave", structure=structure)
        for model in [loaded] if type(loaded) in found else [loaded, make().fit(*data())]:
            names = [own for own in dir(model) if own[-1] == "_" != own[0] and hasattr(model, own)]
            found.setdefault(type(model), set()).update(names)
    occasional = {"C_path_", "estimators_", "feature_names_in_", "file_layout_"}
    for cls, names in found.items():
        named = set(surface.documented(cls, "Attributes"))
        assert named - occasional <= names <= named, cls


def test_the_reference_is_current():
    written = {path.name: path.read_text(encoding="utf-8") for path in PAGES.iterdir()}
    assert written == pages(), RERUN
