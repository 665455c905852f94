import copy
import gc
import pickle
import sys
import weakref

import numba
import numpy as np
import pytest

from margrave._core.contract import Features, Structure
from margrave._core.prediction import Packed, Predictor
from margrave._core.weights import Weights
from margrave._jit import compiler  # noqa: F401 (`settle` is compiled by Numba directly)
from margrave._jit.arrays import Float64s
from margrave._jit.buffers import Ints, append
from margrave._jit.records import EMPTY, Downcast, Record, fresh
from margrave.structures.chain.mask import TransitionMask
from margrave.structures.chain.structure import Chain


class Account(Record):
    count: int = 0
    total: float = 0.0
    is_open: bool = True
    amounts: Float64s = EMPTY
    log: Ints = fresh(Ints)

    def fee(self, amount: float) -> float:
        return 0.0


class Costly(Account):
    rate: float

    def fee(self, amount: float) -> float:
        return self.rate * amount


class Bank(Record):
    accounts: tuple[Account, ...]


@numba.njit(nogil=True)
def settle(bank):
    for k in range(len(bank.accounts)):
        account = bank.accounts[k]
        for amount in account.amounts:
            account.total += amount - account.fee(amount)
            account.count += 1
            append(account.log, account.count)
        account.is_open = False


def test_both_sides_see_the_same_fields_and_overrides():
    plain, costly = Account(total=0.5, amounts=[1, 2]), Costly(rate=0.25, amounts=[4, 8, 4])
    settle(Bank(accounts=(plain, costly)))
    assert (plain.count, plain.total, plain.is_open) == (2, 3.5, False)
    assert (costly.count, costly.total, costly.rate) == (3, 12.0, 0.25)
    assert (plain.log.used().tolist(), costly.log.used().tolist()) == ([1, 2], [1, 2, 3])


def test_compiled_code_grows_buffers_and_leaks_no_references():
    account = Account(amounts=np.arange(4000.0)[::2])
    bank = Bank(accounts=(account,))
    references = sys.getrefcount(account)
    settle(bank)
    assert account.log.used().tolist() == list(range(1, 2001))
    assert account.total == sum(range(0, 4000, 2))
    assert sys.getrefcount(account) == references


def test_a_record_keeps_alive_what_it_points_to_and_no_longer():
    bank = Bank(accounts=(Account(amounts=np.ones(3)),))
    amounts = weakref.ref(bank.accounts[0].amounts)
    gc.collect()
    assert amounts() is not None
    del bank
    assert amounts() is None


def test_a_downcast_reaches_the_fields_of_a_subclass():
    class Limited(Account):
        limit: int

    as_costly, as_limited = Downcast(Costly), Downcast(Limited)

    @numba.njit
    def read(bank):
        return as_costly(bank.accounts[0]).rate, as_limited(bank.accounts[1]).limit

    assert read(Bank(accounts=(Costly(rate=0.25), Limited(limit=7)))) == (0.25, 7)


def test_an_unknown_field_is_refused():
    with pytest.raises(TypeError, match="Account has no field colour"):
        Account(colour=1)


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_has_its_own_memory(clone):
    account = Costly(rate=0.5, count=7, amounts=[2.0])
    account.note = "for Python alone"
    bank = clone(Bank(accounts=(account, account)))
    account.amounts[:] = 100
    settle(bank)
    first, second = bank.accounts
    assert first is second
    assert (first.count, first.total, first.note) == (9, 2.0, "for Python alone")
    assert (account.count, account.total) == (7, 0.0)


class PreferOne(Features):
    """Scores for one token with two labels."""

    def score(self, example, weights, work):
        work.scores.fill([0, 1, *[0] * 8])


class Flipped(Chain):
    def decode(self, example, work):
        super().decode(example, work)
        work.labels.fill(1 - work.labels.used())


class Inherited(Chain):
    pass


class Failing(Chain):
    def encode(self, example, work):  # which the compiled decode calls
        raise self.error


def predict(structure, n_threads=1):
    features = PreferOne(n_weights=1, largest_value=1.0)
    return Predictor().best(Packed(features, structure), Weights.zeros(1), n_threads)[0].tolist()


def four_tokens(cls):
    return cls(starts=np.arange(5), mask=TransitionMask.free(2))


def test_python_overrides_and_compiled_methods_mix():
    for cls, label in [(Flipped, 0), (Chain, 1), (Inherited, 1)] * 2:
        assert predict(four_tokens(cls)) == [label] * 4


@pytest.mark.parametrize("n_threads", [1, 2])
@pytest.mark.parametrize("error", [KeyError("mine"), KeyboardInterrupt()], ids=repr)
def test_exceptions_pass_through_compiled_code(error, n_threads):
    failing = four_tokens(Failing)
    failing.error = error
    for _ in range(2):  # a first call links the compiled method, and a second goes straight to it
        with pytest.raises(type(error)) as caught:
            predict(failing, n_threads)
        assert caught.value is error
    assert predict(four_tokens(Chain), n_threads) == [1] * 4


def test_a_method_left_abstract_raises():
    with pytest.raises(NotImplementedError):
        predict(Structure(starts=[0, 1]))


def test_an_override_that_returns_the_wrong_type_raises():
    class Wordy(Account):
        def fee(self, amount):
            return None

    account = Wordy(amounts=[1.0])
    with pytest.raises(TypeError):
        settle(Bank(accounts=(account,)))
    assert account.count == 0
