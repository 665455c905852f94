import json

import pytest

from margrave.formats import read_relations
from margrave.formats.spans.annotations import Annotation, as_trained_types

SENTENCE = {
    "tokens": ["Zoë", "left", "Köln\u2028"],
    "entities": [{"type": "per", "start": 0, "end": 1}, {"type": "loc", "start": 2, "end": 3}],
    "relations": [{"type": "left", "head": 0, "tail": 1}],
}
LINE = json.dumps(SENTENCE, ensure_ascii=False)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "text", [f"{LINE}\r\n\r\n{LINE}", json.dumps([SENTENCE] * 2, indent=2), f"[{LINE}]\n[{LINE}]"]
)
def test_every_form_reads_alike(tmp_path, text, encoding):
    (tmp_path / "f").write_bytes(text.encode(encoding))
    X, y = read_relations(tmp_path / "f")
    assert [{"tokens": SENTENCE["tokens"], "mentions": [(0, 1), (2, 3)]}] * 2 == X
    assert y == [([(0, 1, "per"), (2, 3, "loc")], [(0, 1, "left")])] * 2


def test_types_that_print_alike_are_one(tmp_path):
    padded = LINE.replace('"per"', '"per "').replace('"type": "left"', '"type": "\u00a0left"')
    (tmp_path / "f").write_text(f"{padded}\n{LINE}", "utf-8")
    assert (
        read_relations(tmp_path / "f")[1]
        == [([(0, 1, "per"), (2, 3, "loc")], [(0, 1, "left")])] * 2
    )


def test_later_types_take_a_models_spelling():
    y = [Annotation([(0, 1, "PER"), (2, 3, "new")], [(0, 1, "1")])]
    assert as_trained_types(y, ["per"], [1], "f") == [([(0, 1, "per"), (2, 3, "new")], [(0, 1, 1)])]
    with pytest.raises(ValueError, match=r"entity types of f: they are 'PER', 'new', but .* 'org'"):
        as_trained_types(y, ["org"], [1], "f")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("}]}", "}]", "not JSON"),
        ('"tokens"', '"words"', "has the keys"),
        ('"Zoë"', "1", r'"tokens": Expected `str`, got `int` - at `\$\[0\]`'),
        ('"relations"', '"relation"', "has the keys .*'relation'"),
        ('"end": 3', '"end": 4', "mention 1 runs from 2 to 4"),
        ('"end": 1', '"end": 0', "the end is exclusive"),
        ('"end": 1', '"end": 1, "end": 2', "'end' twice"),
        ('"head": 0', '"head": "0"', "must be an integer"),
        ('"head": 0', '"from": 0', r'"relations": .* field `head` - at `\$\[0\]`'),
        ('"tail": 1', '"tail": 2', "links 0 to 2"),
        ('"per"', "null", "a string or an integer"),
        ('"per"', '""', "entity 0 is empty"),
    ],
)
def test_a_fault_is_named_with_its_line(tmp_path, old, new, message):
    (tmp_path / "f").write_text(f"{LINE}\n\n{LINE.replace(old, new)}", "utf-8")
    with pytest.raises((TypeError, ValueError), match=f"line 3.*{message}"):
        read_relations(tmp_path / "f")
