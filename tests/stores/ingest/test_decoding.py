import unicodedata

import pytest

from frameweave.frames import InputError, UsageError
from frameweave.stores.ingest import index_paths
from frameweave.stores.ingest.decoding import decode, decode_page

WESTERN = "Zürich café\nA naïve “note” for €5\n"
POLISH = "Wniosek o urlop należy złożyć najpóźniej dwa tygodnie wcześniej."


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
        (POLISH, "cp1250"),
        ("Žádost o dovolenou je třeba podat nejpozději dva týdny předem.", "cp1250"),
        ("Yıllık izin başvurusu en geç iki hafta önce yapılmalıdır.", "cp1254"),  # noqa: RUF001
        ("plain line\n" * 40_000 + POLISH, "cp1250"),
        ("Это обычный русский текст, который сохранили очень давно. " * 3, "cp1251"),
        ("これは日本語の文章です。昔のパソコンで保存されました。" * 3, "shift_jis"),
        ("这是一个用旧编码保存的中文文件，我们需要正确地读取它。" * 3, "gbk"),  # noqa: RUF001
    ],
    ids=range(10),
)
def test_older_encodings_are_recognised(text, encoding):
    assert decode(text.encode(encoding)) == text


def test_a_stray_byte_does_not_spoil_the_rest():
    assert decode(WESTERN.encode() + "café".encode("cp1252")) == WESTERN + "café"


def test_split_accents_and_inner_marks_are_tidied():
    assert decode(unicodedata.normalize("NFD", WESTERN).encode("utf-8-sig") * 2) == WESTERN * 2


def test_valid_utf8_outranks_a_wrong_declaration():
    assert decode(WESTERN.encode(), "iso-8859-1") == WESTERN


@pytest.mark.parametrize("declared", ["utf-8", "utf-16", "hex", "punycode", "no-such"])
def test_a_declaration_that_cannot_be_true_is_passed_over(declared):
    page = f'<meta charset="{declared}">{WESTERN}'
    assert decode_page(page.encode("cp1252")) == page


@pytest.mark.parametrize(
    ("label", "codec", "text"),
    [
        ("euc-kr", "cp949", "똠방각하"),
        ("iso-8859-9", "cp1254", "“Dağ” €"),
        ("gb2312", "gb18030", "𠮷野家"),
        ("iso-2022-jp", "iso2022_jp", "日本"),
    ],
)
def test_a_label_means_what_it_does_to_a_browser(label, codec, text):
    page = f'<meta charset="{label}">{text}'
    assert decode_page(page.encode(codec)) == page
    assert decode_page(text.encode(codec), label, html=False) == text


@pytest.mark.parametrize("name", ["a.txt", "a.md", "a.rst", "a.html", "a.csv", "a.jsonl"])
async def test_a_guess_is_reported_and_can_be_overruled(folder, name):
    form = {"a.csv": "id,text\n1,%s", "a.jsonl": '{"id": 1, "text": "%s"}'}.get(name, "%s")
    report = await folder.index({name: (form % POLISH).encode("cp852"), "b.txt": WESTERN})
    [warning] = report.warnings
    assert warning.source == name
    assert "encoding was guessed: " in warning.reason
    report = await index_paths(folder.store, folder.path, encoding="cp852")
    assert (report.warnings, report.changed, report.unchanged) == ((), 1, 1)
    texts = sorted(hit.text for hit in await folder.hits())
    assert POLISH in texts[0]
    assert texts[1] == WESTERN.strip()


@pytest.mark.parametrize("encoding", ["no-such", "hex", ""])
async def test_an_unknown_encoding_is_refused(folder, encoding):
    with pytest.raises(UsageError, match="unknown encoding"):
        await index_paths(folder.store, folder.path, encoding=encoding)


def test_a_stray_nul_is_dropped():
    assert decode(b"one\0 two" + b"\0" * 50) == "one two"


def test_colour_codes_are_dropped():
    assert decode(b"\x1b[1;32mpassed\x1b[0m") == "passed"


def test_binary_data_is_refused():
    with pytest.raises(InputError, match="binary"):
        decode(b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\0\x01")
