import re
import subprocess
import sys
from pathlib import Path

import numba
import numpy as np
import pytest

import margrave
from margrave._jit.buffers import Ints
from margrave._jit.decorators import KERNELS, is_jitted
from margrave._jit.objects import object_at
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
    assert after_importing_all[1].isdisjoint({"numba", "llvmlite"})


def test_every_kernel_and_compiled_method_is_listed(after_importing_all):
    source = "".join(p.read_text("utf-8") for p in Path(margrave.__file__).parent.rglob("*.py"))
    marks = re.findall(r"^ *@(?:kernel|kernel_with_gil|compiled)\b", source, re.MULTILINE)
    assert after_importing_all[0] == len(marks) > 0


@pytest.mark.parametrize("wrong", [Ints(), np.zeros(3)], ids=["record", "array"])
def test_a_listed_method_can_be_bound_and_refuses_wrong_types(wrong):
    (encode,) = [k for k in KERNELS if k.owner is Chain and k.function.__name__ == "encode"]
    assert encode.bind() is encode.bind()
    with pytest.raises(TypeError, match="No matching definition"):
        Chain.encode(Chain.__new__(Chain), 0, wrong)


def test_only_a_function_compiled_by_numba_is_jitted():
    def plain():
        pass

    assert [is_jitted(f) for f in (numba.njit(plain), plain, None)] == [True, False, False]


def test_an_object_is_found_by_its_id():
    token = {"word": "a"}
    assert object_at(id(token)) is token
