"""Run the examples in the manual: Python blocks, and the `margrave` lines of shell blocks."""

import os
import re
import shutil
import subprocess
import sysconfig
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^( *)```(\w*)[^\n]*\n(.*?)^\1```", re.MULTILINE | re.DOTALL)
NEEDS_DATA = re.compile(r"\bdatasets\b.*\bload_(?!chunking_template)", re.DOTALL)


def examples(page):
    """Yield the language, code and number of preceding lines of each example, in order."""
    text = page.read_text(encoding="utf-8")
    for block in BLOCK.finditer(text):
        indent, language, code = block.groups()
        code = re.sub(f"(?m)^{indent}", "", code)
        offset = text.count("\n", 0, block.start(3))
        if language == "python":
            yield language, code, offset
        elif language == "sh":
            for line in code.replace("\\\n", "").split("\n"):
                if line.startswith("margrave "):
                    yield language, line, offset


def run_examples(page):
    namespace = {"__name__": "__main__"}
    for language, code, offset in examples(page):
        if language == "python":  # padded, so that tracebacks give the page's line numbers
            exec(compile("\n" * offset + code, str(page), "exec"), namespace)
        else:  # with pipefail, a pipe cannot hide a failure; 141 is a reader that left early
            shell = subprocess.run(["bash", "-o", "pipefail", "-c", code], input=b"")
            assert shell.returncode in (0, 141), f"{page.name}, after line {offset}: {code}"


PAGES = [page for page in [ROOT / "README.md", *ROOT.glob("docs/**/*.md")] if any(examples(page))]


@pytest.fixture(autouse=True)
def _in_a_fresh_folder(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", sysconfig.get_path("scripts"), prepend=os.pathsep)


@pytest.mark.parametrize("page", sorted(PAGES), ids=lambda page: page.name)
def test_examples_run(page, request, monkeypatch):
    if NEEDS_DATA.search("\n".join(code for _, code, _ in examples(page))):
        monkeypatch.setenv("MARGRAVE_DATA", str(request.getfixturevalue("data_dir")))
    run_examples(page)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("```python\nx = 'shared'\n```\n\n- item\n  ```python\n  assert not x, x\n  ```", "shared"),
        ("```text\nmargrave a\n```\n```sh\nfalse\nmargrave \\\nb | cat\n```", "margrave b"),
    ],
    ids=["python", "sh"],
)
def test_a_broken_example_is_noticed(tmp_path, text, message):
    (tmp_path / "page.md").write_text(text)
    with pytest.raises(AssertionError, match=message):
        run_examples(tmp_path / "page.md")


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", BLOCK.sub("", page.read_text(encoding="utf-8")))
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_links_lead_somewhere():
    broken = []
    for page in ROOT / "README.md", *ROOT.glob("docs/**/*.md"):
        prose = re.sub("`[^`]*`", "", BLOCK.sub("", page.read_text(encoding="utf-8")))
        for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
            target = page.parent / file if file else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {file}#{anchor}")
    assert not broken
