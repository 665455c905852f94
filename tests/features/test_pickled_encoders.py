"""The encoders in the first release's pickles number attributes as a new fit does."""

import pickle

import pytest
from numpy.testing import assert_array_equal

from margrave._pickles.encoders import encoder_state
from margrave.features.choice import Reading, choose_encoder
from margrave.features.extractors.sums import encoder_of
from margrave.features.sequences import as_batch, encode
from margrave.features.text.columns import ColumnEncoder
from tests.fixtures.pickled import FITTED, FOLDER

NAMES = ["attributes", "columns", "embeddings", "hashed", "hashed-attributes", "matrices"]
NAMES += ["patterns", "sparse", "templates", "words"]


class Holder:
    def __new__(cls, *args):
        holder = super().__new__(cls)
        holder.args = args
        return holder


def rebuild(cls, fields):
    holder = cls()
    vars(holder).update(fields)
    return holder


class HolderUnpickler(pickle.Unpickler):
    def find_class(self, module, name):
        if not module.startswith("margrave"):
            return super().find_class(module, name)
        return rebuild if name == "_rebuild" else type(name, (Holder,), {})


@pytest.mark.parametrize("name", NAMES)
def test_a_pickled_encoder_gives_the_rows_and_names_of_a_new_one(name):
    with (FOLDER / f"tagger-{name}.pickle").open("rb") as file:
        kind, state = encoder_state(HolderUnpickler(file).load()._encoder)
    old = encoder_of(kind, state)

    make, data = FITTED[f"tagger-{name}"][:2]
    settings, batch = make().get_params(), as_batch(data()[0])
    new = choose_encoder(settings["features"], batch, Reading(settings["hash_bits"]))
    if kind == "columns":
        new = ColumnEncoder(new.templates, new.n_columns, new.bucket_mask, composes=False)
    n_known = new.n_attributes()
    new.rank(encode(new, batch, learn=True), settings["min_count"], n_known)

    assert type(old) is type(new)
    assert old.n_attributes() == new.n_attributes()
    both = encode(old, batch, learn=False), encode(new, batch, learn=False)
    for table, (size, ours, theirs) in enumerate(zip(new.n_attributes(), *both, strict=True)):
        assert old.names(table, range(size)) == new.names(table, range(size))
        assert_array_equal(ours.matrix(size).toarray(), theirs.matrix(size).toarray())
        assert ours.matrix(size).nnz
