"""The cache, in fresh processes, on a copy of `_jit` with one small kernel added."""

import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import margrave._jit
from margrave._jit import store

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
RAISING = """    if x < 0:
        raise OverflowError("below zero")
    return"""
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

    def run(self, after_import="pass", **variables):
        """Return the kernel's answer, and what the process said."""
        script = f"from margrave.caller import answer; {after_import}\nprint(answer(10))"
        variables |= {"NUMBA_CACHE_DIR": str(self.cache), "PYTHONPATH": str(self.folder)}
        done = subprocess.run(
            [sys.executable, "-B", "-c", script],
            cwd=self.folder,
            env=os.environ | variables,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stderr
        return int(done.stdout), done.stderr

    def cached_files(self):
        return {path: path.stat().st_mtime_ns for path in self.cache.rglob("*.kernel")}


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
    assert not list((package.folder / "margrave").rglob("*.kernel"))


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


def test_a_compiler_upgraded_after_kernels_were_named_leaves_no_code(package):
    package.write("callee", SUM_OF_LANES)
    path = package.folder / "margrave/_jit/compiler/intrinsics.py"
    source = path.read_text()
    package.write("upgrade", source.replace("self.builder.fadd", "self.maximum"))
    name = "import os; from margrave._jit import cache; cache.missing([answer.kernel])"
    package.run(f"{name}; os.replace('margrave/upgrade.py', {str(path)!r})")
    path.write_text(source)
    assert package.run()[0] == 81


def test_a_zeroed_sector_of_machine_code_is_compiled_again(package):
    package.run()
    (path,) = package.cached_files()
    stored = path.read_bytes()
    at = stored.index(b"\x7fELF") + 64  # the first instructions
    path.write_bytes(stored[:at] + bytes(512) + stored[at + 512 :])
    answer, said = package.run()
    assert (answer, said.count("compiling")) == (21, 1)
    assert package.run() == (21, "")


def test_the_store_returns_only_what_was_written_under_a_name(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    store.write("a", b"code")
    path = tmp_path / "margrave/a"
    whole = path.read_bytes()
    assert store.read("a") == b"code"
    path.with_name("b").write_bytes(whole)
    assert store.read("b") is store.read("c") is None
    for k in range(len(whole)):
        for damaged in whole[:k], whole[:k] + bytes([whole[k] ^ 1]) + whole[k + 1 :]:
            path.write_bytes(damaged)
            assert store.read("a") is None


def test_writers_may_race_and_they_clear_a_killed_one_s_draft(tmp_path, monkeypatch):
    def write_and_read(k):
        store.write("a", bytes([k]) * 50_000)
        return len(store.read("a"))

    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    store.write("a", bytes(50_000))
    (tmp_path / "margrave/a.killed.tmp").touch()
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(write_and_read, range(100))) == {50_000}
    assert os.listdir(tmp_path / "margrave") == ["a"]


def test_other_cpus_and_versions_share_a_cache(package):
    others = [
        lambda: package.run(NUMBA_CPU_NAME="generic"),
        lambda: package.run(NUMBA_CPU_FEATURES=""),
        lambda: package.run("import llvmlite; llvmlite.__version__ += '.1'"),
    ]
    with ThreadPoolExecutor(4) as pool:
        first = list(pool.map(lambda run: run(), [package.run, *others]))
    assert [(answer, said.count("compiling")) for answer, said in first] == [(21, 1)] * 4
    assert len(package.cached_files()) == 4
    assert package.run() == others[0]() == (21, "")


def test_a_later_process_imports_no_numba_even_to_call_it_twice(package):
    package.run()
    check = "answer(1); import sys; assert not [m for m in sys.modules if m.startswith('numba')]"
    assert package.run(check) == (21, "")


def test_numba_still_works_after_its_library_was_loaded_alone(package):
    package.run()
    check = "answer(1); import numba; assert numba.njit(lambda x: x**2.5)(4) == 32"
    assert package.run(check + "; numba._helperlib") == (21, "")


def test_a_cached_kernel_raises(package):
    package.write("callee", CALLEE.replace("    return", RAISING).format(factor=2))
    check = "import pytest; pytest.raises(OverflowError, answer, -1).match('below zero')"
    assert package.run(check)[0] == 21
    assert package.run(check) == (21, "")


def test_portable_code_serves_any_cpu_and_no_other_code_does(package):
    package.run(NUMBA_CPU_FEATURES="")
    assert "compiling" in package.run()[1]
    shutil.rmtree(package.cache)
    package.run(NUMBA_CPU_NAME="generic")
    assert package.run() == package.run(NUMBA_CPU_FEATURES="") == (21, "")
    assert "compiling" in package.run(NUMBA_BOUNDSCHECK="1")[1]


def test_code_that_needs_a_missing_symbol_is_compiled_again(package, monkeypatch):
    package.run()
    (path,) = package.cached_files()
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(package.cache))
    store.write(path.name, b"no_such_symbol " + store.read(path.name))
    answer, said = package.run()
    assert (answer, said.count("compiling")) == (21, 1)


EXPECTING = """
import joblib, time, sys
from margrave._jit import cache, expect
from margrave.other import answer as other
joblib.cpu_count, compile_here, here = lambda: 2, cache._compile, []
cache._compile = lambda kernel: here.append(kernel.name) or compile_here(kernel)
sys.executable = {python}
expect(other)
answer(1)
while {helps} and cache.missing([other.kernel]):
    time.sleep(0.05)
assert other(1) == 3
assert ("margrave.other:answer" in here) != {helps}, here
"""


@pytest.mark.parametrize("python", ["sys.executable", "'/missing/python'", "'/bin/uwsgi'"])
def test_a_worker_compiles_what_is_expected_if_it_can_start(package, python):
    package.write("other", (package.folder / "margrave/caller.py").read_text())
    script = EXPECTING.format(python=python, helps=python == "sys.executable")
    assert package.run("pass" + script)[0] == 21
    assert len(package.cached_files()) == 2


WITH_A_WORKER = """
import joblib, os, pathlib, psutil, sys, time
from margrave._jit import expect
from margrave.other import answer as other
joblib.cpu_count = lambda: 2
expect(other)
"""
FORKING = """
answer(1)
read, write = os.pipe()
if not (child := os.fork()):
    os.close(write)
    os.read(read, 1)
    os._exit(0)
workers = [each for each in psutil.Process().children() if each.pid != child]
assert not psutil.wait_procs(workers, 60)[1]
"""


@pytest.fixture
def with_a_worker(package):
    package.write("other", (package.folder / "margrave/caller.py").read_text())
    return lambda script: package.run(f"pass{WITH_A_WORKER}{script}")


def test_a_worker_ends_though_a_fork_holds_its_pipe(with_a_worker):
    assert with_a_worker(FORKING)[0] == 21


def test_a_worker_takes_the_search_path_but_runs_nothing_more_from_it(package, with_a_worker):
    (package.folder / "own").mkdir()
    (package.folder / "own/sitecustomize.py").write_text("open('ran', 'w')")
    script = "sys.path[:0] = 'own', pathlib.Path('ignored')\nanswer(1)\n"
    _, said = with_a_worker(script + "psutil.wait_procs(psutil.Process().children(), 60)")
    assert "Traceback" not in said
    assert len(package.cached_files()) == 2
    assert not (package.folder / "ran").exists()


@pytest.mark.parametrize("setting", ["sys.frozen = True", "open('cache', 'w')"])
def test_no_worker_starts_in_a_frozen_program_or_for_an_unwritable_cache(with_a_worker, setting):
    watch = "run = []; sys.addaudithook(lambda name, x: 'Popen' in name and run.append(x[1]))"
    assert with_a_worker(f"{setting}; {watch}; answer(1); assert 'serve()' not in str(run)")


def test_code_that_holds_an_address_of_its_process_is_refused(package):
    table = "import numpy as np\nTABLE = np.arange(10**6)\n"
    package.write("callee", table + CALLEE.format(factor="TABLE[x]"))
    with pytest.raises(AssertionError, match="holds an address"):
        package.run()
    assert not package.cached_files()


def test_numba_s_switches_leave_kernels_working(package):
    package.write("callee", SUM_OF_LANES.replace("splat(x)", "splat(max(x, sum(range(3))))"))
    check = "answer(1); import numba; assert numba.njit(f := lambda: 0) is f"
    switches = {"NUMBA_DISABLE_JIT": "1", "NUMBA_CACHE_LOCATOR_CLASSES": "InTreeCacheLocator"}
    assert package.run(check, **switches)[0] == 81
    assert package.run(check, **switches) == (81, "")


INTERRUPTED = """
import importlib, os, signal
module, kind, name = {place!r}.split(":")
owner = getattr(importlib.import_module(module), kind)
original, presses = getattr(owner, name), [signal.SIGINT] * 2

def interrupted(*arguments):
    while presses:
        signal.raise_signal(presses.pop())
    return original(*arguments)

setattr(owner, name, interrupted)
signal.signal(signal.SIGINT, signal.default_int_handler)
try:
    answer(10)
except KeyboardInterrupt:
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    assert {may_finish} or not os.path.exists("cache")
else:
    raise SystemExit("Ctrl-C was lost")
"""


@pytest.mark.parametrize(
    ("place", "may_finish"),
    [
        ("llvmlite.binding:TargetMachine:emit_object", True),
        ("llvmlite.binding.ffi:ObjectRef:__del__", False),
        ("numba.core.cpu:CPUContext:load_additional_registries", False),
    ],
    ids=["emitting", "finaliser", "imports"],
)
def test_ctrl_c_stops_compiling_and_a_second_try_works(package, place, may_finish):
    script = "pass" + INTERRUPTED.format(place=place, may_finish=may_finish)
    answer, said = package.run(script)
    assert answer == 21
    assert "ignored" not in said


def test_a_closed_standard_error_costs_nothing(package):
    assert package.run("import sys; sys.stderr.close()") == (21, "")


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
    assert not list(package.folder.rglob("*.kernel"))
