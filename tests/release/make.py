"""Rewrite docs/api/ from the docstrings, and add new names to public.txt.

Run it as ``python -m tests.release.make``. It takes a line from public.txt only if the changelog
quotes it.
"""

import inspect
from pathlib import Path

import margrave as mg
from tests.release import surface

LISTING = Path(__file__).with_name("public.txt")
ROOT = Path(__file__).parents[2]
PAGES = ROOT / "docs" / "api"

_NOTICE = "<!-- From the docstrings, by `python -m tests.release.make`. -->"


def pages():
    """Return the text of each page of the reference, by its file's name."""
    texts = {}
    for module in surface.modules():
        page = f"{module.__name__.split('.')[:2][-1]}.md"
        blocks = texts.setdefault(page, [_NOTICE])
        blocks += [f"# `{module.__name__}`", _prose(inspect.getdoc(module))]
        if module is mg:
            blocks.append(_index())
        blocks += _describe_all(surface.exports(module))
    texts["results.md"] = [
        _NOTICE,
        "# Results",
        "What some methods return. Their fields are public, but not the modules that define them.",
        *_describe_all(surface.results()),
    ]
    return {page: "\n\n".join(blocks) + "\n" for page, blocks in texts.items()}


def _index():
    names = [name for name in [*mg.__all__, "torch"] if inspect.ismodule(getattr(mg, name))]
    links = ", ".join(f"[`{name}`]({name}.md)" for name in names)
    return (
        f"Other pages: {links}, and [results](results.md). Whatever they do not list is private. "
        "Estimators also have scikit-learn's `get_params` and `set_params`."
    )


def _describe_all(named):
    """Describe each name; what a name shares with an earlier one is only linked."""
    first_owners = {}
    for full_name, value in sorted(named.items(), key=_order):
        name = full_name.rpartition(".")[2]
        yield f"## {name}"
        yield from _describe(name, value, first_owners)
        shared = []
        for own, method in surface.methods(value).items():
            if (owner := first_owners.setdefault((own, method.__doc__), name)) == name:
                yield f"### {name}.{own}"
                yield from _describe(own, method, {})
            else:
                shared.append(f"[`{own}`](#{owner.lower()}{own})")
        if shared:
            yield f"### Other methods of {name}"
            yield ", ".join(shared)


def _order(item):
    """Put the tagger first, as others refer to it; then classes, and then functions."""
    name, value = item
    return value is not mg.SequenceTagger, not inspect.isclass(value), name.lower()


def _describe(name, value, first_owners):
    if not (inspect.isclass(value) or inspect.isroutine(value)):
        return
    if surface.is_called(value):
        yield f"`{name}{inspect.Signature(surface.parameters(value))}`"
    elif hasattr(value, "_fields"):
        yield f"A named tuple: `({', '.join(value._fields)})`."
    for heading, text in surface.sections(value).items():
        if not heading:
            yield _prose(text)
        elif heading == "Examples":
            yield f"```pycon\n{text}\n```"
        else:
            yield f"**{heading}**"
            yield "\n".join(_items(name, heading, text, first_owners))


def _items(name, heading, text, first_owners):
    shared = {}
    for head, body in surface.entries(text):
        names, _, kind = head.partition(" : ")
        if (owner := first_owners.setdefault((heading, head, body), name)) != name and body:
            shared.setdefault(owner, []).append(f"`{names}`")
        else:
            yield _prose(f"- `{names}`" + f" ({kind})" * bool(kind) + f": {body}" * bool(body))
    for owner, names in shared.items():
        yield f"- {', '.join(names)}: as in [`{owner}`](#{owner.lower()})."


def _prose(text):
    return text.replace("``", "`")


def updated(promised, current, changelog):
    return sorted({*current, *(line for line in promised if f"`{line}`" not in changelog)})


def main():
    PAGES.mkdir(exist_ok=True)
    for page, text in pages().items():
        (PAGES / page).write_text(text, encoding="utf-8")
    promised = LISTING.read_text(encoding="utf-8").splitlines() if LISTING.exists() else []
    changelog = (ROOT / "CHANGELOG.md").read_text(encoding="utf-8")
    lines = updated(promised, surface.listing(), changelog)
    LISTING.write_text("\n".join(lines) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
