import json
from dataclasses import asdict

import pytest

from margrave.formats.layout import FileLayout, locate_chosen, locate_inputs
from margrave.formats.tokens.columns import parse as parse_columns
from margrave.formats.tokens.parsed_file import restore
from margrave.formats.tokens.parsing import parse_table

WORD = "1\tAda\t_\tPROPN\t_\t_\t0\troot\t_\t_\n"


def table(width):
    return parse_columns(" ".join("abcdefgh"[:width]), "f")


@pytest.mark.parametrize(
    ("width", "expected"), [(5, (1, [4, 0])), (4, (None, [3, 0])), (2, (None, [1, 0]))]
)
def test_a_later_file_may_lack_the_label_or_all_but_the_inputs(width, expected):
    saved = json.dumps(asdict(FileLayout.of(table(5), 1, [-1, 0])))
    assert restore(FileLayout, json.loads(saved)).locate(table(width), labelled=False) == expected


@pytest.mark.parametrize(("width", "labelled"), [(2, True), (1, False), (4, False)])
def test_other_widths_are_refused(width, labelled):
    with pytest.raises(ValueError, match="trained on a file with 3"):
        FileLayout.of(table(3)).locate(table(width), labelled=labelled)


def test_a_model_that_knows_only_its_number_of_inputs():
    assert locate_inputs(table(2), 2, labelled=False) == (None, [0, 1])
    assert locate_inputs(table(3), 2, labelled=True) == (2, [0, 1])
    with pytest.warns(UserWarning, match="only the first 1 column"):
        assert locate_inputs(table(3), 1, labelled=True) == (2, [0])
    with pytest.raises(ValueError, match="reads 2 columns"):
        locate_inputs(table(2), 2, labelled=True)


def test_the_users_choice_is_completed_from_training():
    layout = FileLayout.of(table(3), 1, [0])
    assert locate_chosen(table(3), layout, 2, None, labelled=True) == (2, [0])
    assert locate_chosen(table(3), layout, None, [2], labelled=True) == (1, [2])
    assert locate_chosen(table(2), FileLayout.of(table(2)), 0, None, labelled=True) == (0, [1])
    assert locate_chosen(table(5), layout, None, [4], labelled=False) == (None, [4])


def test_the_format_is_detected_unless_given(tmp_path):
    path = tmp_path / "data.txt"
    path.write_text(WORD)
    assert parse_table(path.read_text(), path).format == "conllu"
    declared = parse_table(path.read_text(), path, "columns")
    assert declared.format == "columns"
    assert (
        parse_table(path.read_text(), path, hints=FileLayout.of(declared).hints()).format
        == "columns"
    )
    with pytest.raises(ValueError, match="unknown format 'tsv'"):
        parse_table(path.read_text(), path, "tsv")


def test_bare_tokens_may_hold_spaces_after_training_on_tabs(tmp_path):
    path = tmp_path / "data.txt"
    layout = FileLayout.of(parse_columns("New York\tB-LOC\nis\tO\n", "f"))
    path.write_text("in\nNew York\n")
    assert parse_table(path.read_text(), path, hints=layout.hints()).tokens([0]) == [
        ["in", "New York"]
    ]
    path.write_text("in O\nRome B-LOC\n")
    assert parse_table(path.read_text(), path, hints=layout.hints()).tokens([0]) == [["in", "Rome"]]
