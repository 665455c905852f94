"""The cache, in fresh processes, on a copy of `_jit` with one small kernel added."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import margrave._jit

CALLER = """
from margrave._jit.decorators import kernel
{imports}

@kernel
def answer(x: int) -> int:
    return {callee}(x) + 1
"""
CALLEE = """
from margrave._jit.decorators import helper

@helper
def scale(x: int) -> int:
    return {factor} * x
"""
SUM_OF_LANES = """
from margrave._jit.decorators import helper
from margrave._jit.simd import splat, total

@helper
def scale(x: int) -> int:
    return int(total(splat(x)))
"""


class Package:
    def __init__(self, folder):
        self.folder, self.cache = folder, folder / "cache"
        shutil.copytree(Path(margrave._jit.__file__).parent, folder / "margrave/_jit")
        self.write("__init__", "")
        self.write("callee", CALLEE.format(factor=2))
        self.write(
            "caller", CALLER.format(imports="from margrave.callee import scale", callee="scale")
        )

    def write(self, module, text):
        (self.folder / f"margrave/{module}.py").write_text(text)

    def run(self, after_import="pass"):
        """Return the kernel's answer, and what the process said."""
        script = f"from margrave.caller import answer; {after_import}; print(answer(10))"
        done = subprocess.run(
            [sys.executable, "-B", "-c", script],
            cwd=self.folder,
            env=os.environ | {"NUMBA_CACHE_DIR": str(self.cache), "PYTHONPATH": str(self.folder)},
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stderr
        return int(done.stdout), done.stderr

    def cached_files(self):
        return {path: path.stat().st_mtime_ns for path in self.cache.rglob("*.nb?")}


@pytest.fixture
def package(tmp_path):
    return Package(tmp_path)


def test_only_a_first_process_compiles_and_it_says_so(package):
    answer, said = package.run()
    assert (answer, said.count("compiling")) == (21, 1)
    files = package.cached_files()
    package.write("unrelated", "x = 1")
    assert package.run() == (21, "")
    assert package.cached_files() == files != {}
    assert not list((package.folder / "margrave").rglob("*.nb?"))


@pytest.mark.parametrize(
    ("imports", "callee"),
    [
        ("from margrave.callee import scale", "scale"),
        ("from margrave import callee", "callee.scale"),
    ],
    ids=["name", "module"],
)
def test_an_edit_to_an_imported_module_is_noticed(package, imports, callee):
    package.write("caller", CALLER.format(imports=imports, callee=callee))
    assert package.run()[0] == 21
    package.write("callee", CALLEE.format(factor=3))
    assert package.run()[0] == 31


def test_an_upgrade_under_a_running_process_leaves_no_stale_code(package):
    package.write("upgrade", CALLEE.format(factor=3))
    upgrade = "import os; os.replace('margrave/upgrade.py', 'margrave/callee.py')"
    assert package.run(after_import=upgrade)[0] == 21
    assert package.run()[0] == 31


def test_an_edit_to_the_compiler_is_noticed_even_before_it_is_imported(package):
    package.write("callee", SUM_OF_LANES)
    source = (package.folder / "margrave/_jit/compiler/intrinsics.py").read_text()
    package.write("upgrade", source.replace("self.builder.fadd", "self.maximum"))
    assert package.run()[0] == 81
    upgrade = "import os; os.replace('margrave/upgrade.py', 'margrave/_jit/compiler/intrinsics.py')"
    assert package.run(after_import=upgrade)[0] == 11


def test_a_damaged_cache_is_rebuilt(package):
    package.run()
    for suffix in "nbi", "nbc":  # the index, and the code
        (path,) = package.cache.rglob(f"*.{suffix}")
        path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
        answer, said = package.run()
        assert (answer, said.count("compiling")) == (21, 1)
    assert package.run() == (21, "")


def test_an_unwritable_cache_costs_only_a_notice(package):
    package.cache.write_text("a file, under which not even root can make a folder")
    answer, said = package.run()
    assert answer == 21
    assert "set NUMBA_CACHE_DIR" in said


def test_a_user_with_no_home_costs_only_a_notice(package, monkeypatch):
    monkeypatch.delenv("HOME", raising=False)
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    package.cache = ""
    answer, said = package.run("import pwd; pwd.getpwuid = {}.__getitem__")
    assert answer == 21
    assert "set NUMBA_CACHE_DIR" in said
    assert not list(package.folder.rglob("*.nb?"))
