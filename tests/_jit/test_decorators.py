import pickle
import re
import subprocess
import sys
from pathlib import Path

import numba
import numpy as np
import pytest

import margrave
from margrave._jit.buffers import Ints
from margrave._jit.decorators import is_jitted
from margrave._jit.objects import object_at
from margrave.features.rows import Rows, _count
from margrave.structures.chain.structure import Chain

IMPORT_ALL = """
import importlib, pkgutil, sys, margrave
from margrave._jit.decorators import KERNELS

def import_all(package):
    for _, name, is_package in pkgutil.iter_modules(package.__path__, f"{package.__name__}."):
        if not name.endswith(("._jit.compiler", ".__main__")):
            module = importlib.import_module(name)
            if is_package:
                import_all(module)

import_all(margrave)
print(len(KERNELS), *sys.modules)
"""


@pytest.fixture(scope="module")
def after_importing_all():
    count, *modules = subprocess.check_output([sys.executable, "-c", IMPORT_ALL], text=True).split()
    return int(count), set(modules)


def test_no_import_loads_numba(after_importing_all):
    assert "numba" not in after_importing_all[1]


def test_every_kernel_and_compiled_method_is_listed(after_importing_all):
    source = "".join(p.read_text("utf-8") for p in Path(margrave.__file__).parent.rglob("*.py"))
    marks = re.findall(r"^ *@(?:kernel|kernel_with_gil|compiled)\b", source, re.MULTILINE)
    assert after_importing_all[0] == len(marks) > 0


def test_ahead_of_time_all_kernels_are_found(after_importing_all):
    script = "from margrave._jit.ahead import kernels_under; print(len(kernels_under(None)))"
    assert int(subprocess.check_output([sys.executable, "-c", script])) == after_importing_all[0]


@pytest.mark.parametrize("wrong", [Ints(), np.zeros(3), None], ids=["record", "array", "None"])
def test_a_method_refuses_what_is_not_its_record(wrong):
    chain = Chain.__new__(Chain)
    chain._address = 0  # never read, as the arguments are checked first
    with pytest.raises(TypeError, match=r"Chain\.encode was given arguments of the wrong types"):
        Chain.encode(chain, 0, wrong)


@pytest.mark.parametrize(
    "wrong",
    [
        np.zeros(3, np.int64),
        np.zeros(3, np.float32),
        np.zeros(3, ">i4"),
        np.zeros(6, np.int32)[::2],
        np.zeros((3, 1), np.int32),
        np.zeros((), np.int32),
        np.frombuffer(bytes(12), np.int32),
        np.zeros(13, np.uint8)[1:].view(np.int32),
        [0, 0, 0],
    ],
)
def test_every_call_checks_its_arrays(wrong):
    rows, counts = (
        Rows(indptr=[0, 2], indices=[1, 2]),
        pickle.loads(pickle.dumps(np.int32([0] * 3))),
    )
    _count(rows, counts)
    assert counts.tolist() == [0, 1, 1]
    for arguments in (rows, wrong), (rows,), (rows, counts, counts):
        with pytest.raises(TypeError, match="wrong types"):
            _count(*arguments)


def test_only_a_function_compiled_by_numba_is_jitted():
    def plain():
        pass

    assert [is_jitted(f) for f in (numba.njit(plain), plain, None)] == [True, False, False]


def test_an_object_is_found_by_its_id():
    token = {"word": "a"}
    assert object_at(id(token)) is token
