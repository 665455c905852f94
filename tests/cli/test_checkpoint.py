from pathlib import Path

import pytest
from numpy.testing import assert_array_equal

import margrave as mg
from margrave.formats.model_file import read_model

TRAIN = "train tagger ner-train.txt --solver sgd"


def test_training_goes_on_from_a_checkpoint(run):
    run(f"{TRAIN} -o begun --checkpoint state --max-iter 2")
    run(f"{TRAIN} -o resumed --checkpoint state --max-iter 5")
    run(f"{TRAIN} -o unbroken --max-iter 5")
    assert_array_equal(mg.load("resumed").coef_, mg.load("unbroken").coef_)
    assert mg.load("resumed").history_[0] == mg.load("begun").history_[0]
    assert len(read_model("state")["state"]["history"]) == 5
    assert "other C" in run(f"{TRAIN} -o other --checkpoint state -C 7", status=1).err
    assert "is a checkpoint" in run("predict state ner-test.txt", status=1).err


@pytest.mark.parametrize(
    ("path", "message"),
    [
        ("./model", "of its own"),
        ("-", "of its own"),
        ("missing/state", "cannot write"),
        ("ner-train.txt", "overwritten"),
    ],
)
def test_a_bad_path_is_refused(run, path, message):
    assert message in run(f"{TRAIN} -o model --checkpoint {path}", status=1).err
    assert not Path("model").exists()
