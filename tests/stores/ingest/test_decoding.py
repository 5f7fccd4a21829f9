import unicodedata

import pytest

from frameweave.frames import InputError
from frameweave.stores.ingest.decoding import decode

WESTERN = "Zürich café\nA naïve “note” for €5\n"


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
)
def test_every_usual_way_to_save_reads_the_same(encoding, newline):
    assert decode(WESTERN.replace("\n", newline).encode(encoding)) == WESTERN


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (WESTERN * 40, "cp1252"),
        ("Les élèves étudient à l'école, où ils ont déjà reçu un prix. " * 9, "cp1252"),
        ("Não há informação sobre a situação do país, só opiniões. " * 9, "cp1252"),
        ("Это обычный русский текст, который сохранили очень давно. " * 3, "cp1251"),
        ("これは日本語の文章です。昔のパソコンで保存されました。" * 3, "shift_jis"),
        ("这是一个用旧编码保存的中文文件，我们需要正确地读取它。" * 3, "gbk"),  # noqa: RUF001
    ],
    ids=range(6),
)
def test_older_encodings_are_recognised(text, encoding):
    assert decode(text.encode(encoding)) == text


def test_a_stray_byte_does_not_spoil_the_rest():
    assert decode(WESTERN.encode() + "café".encode("cp1252")) == WESTERN + "café"


def test_split_accents_and_inner_marks_are_tidied():
    assert decode(unicodedata.normalize("NFD", WESTERN).encode("utf-8-sig") * 2) == WESTERN * 2


def test_valid_utf8_outranks_a_wrong_declaration():
    assert decode(WESTERN.encode(), "iso-8859-1") == WESTERN


@pytest.mark.parametrize("declared", ["utf-8", "utf-16", "hex", "no-such"])
def test_a_declaration_that_cannot_be_true_is_passed_over(declared):
    assert decode(WESTERN.encode("cp1252"), declared) == WESTERN


def test_a_stray_nul_is_dropped():
    assert decode(b"one\0 two" + b"\0" * 50) == "one two"


def test_colour_codes_are_dropped():
    assert decode(b"\x1b[1;32mpassed\x1b[0m") == "passed"


def test_binary_data_is_refused():
    with pytest.raises(InputError, match="binary"):
        decode(b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\0\x01")
