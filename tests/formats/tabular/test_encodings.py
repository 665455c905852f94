import pytest

from margrave.formats import read_csv


@pytest.mark.filterwarnings("ignore:.*is not UTF-8")
def test_a_later_table_is_read_in_the_encoding_found_in_training(tmp_path):
    rows = "".join(f"{k % 3}.5,{['東京です', 'おおさかの人', 'の'][k % 3]}\n" for k in range(60))
    (tmp_path / "train").write_bytes(f"x,city\n{rows}".encode("euc_jp"))
    (tmp_path / "test").write_bytes("x,city\n0.5,の\n".encode("euc_jp"))
    assert list(read_csv(tmp_path / "test", like=tmp_path / "train")[1]) == ["の"]
