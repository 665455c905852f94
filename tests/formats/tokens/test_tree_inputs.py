"""The fields that `read_trees` takes by default."""

import pytest

from margrave.formats import read_trees


@pytest.mark.parametrize(
    ("upos", "xpos", "token"),
    [("VERB", "VB", ("Go", "VERB", "VB", "_")), ("_", "VB", ("Go", "VB")), ("_", "_", "Go")],
)
def test_the_tag_is_the_first_field_that_is_filled_in(upos, xpos, token, tmp_path):
    (path := tmp_path / "a.conllu").write_text(f"1\tGo\t_\t{upos}\t{xpos}\t_\t0\troot\t_\t_\n\n")
    assert read_trees(path) == ([[token]], [[(0, "root")]])
