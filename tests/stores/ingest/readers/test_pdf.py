import sys

import pytest

pytest.importorskip("pypdfium2", reason="needs the pdf extra")


def make_pdf(
    pages,
    bookmarks=(),
    rotate=0,
    matrix="1 0 0 1 72 720",
    *,
    drawn=None,
    letters=None,
    annotations=(),
    form=True,
):
    """A PDF with these lines on each page, and a bookmark for each (title, page index).

    `drawn` has more operators for some pages, and `letters` says what the font's codes stand for.
    """
    first_page, first_mark = 6, 6 + 2 * len(pages)
    font_map = first_mark + len(bookmarks)
    added = " ".join(f"{font_map + n} 0 R" for n, _ in enumerate(annotations, 1))
    fields = f"/AcroForm<</Fields[{added}]>>" if added and form else ""
    kids = " ".join(f"{first_page + 2 * n} 0 R" for n in range(len(pages)))
    objects = [
        f"<</Type/Catalog/Pages 2 0 R/Outlines 5 0 R{fields}>>",
        f"<</Type/Pages/Kids[{kids}]/Count {len(pages)}>>",
        f"<</Type/Font/Subtype/Type1/BaseFont/Helvetica/ToUnicode {font_map} 0 R>>",
        "<</Title(A report)/CreationDate(D:19750304120000Z)>>",
        f"<</First {first_mark} 0 R>>" if bookmarks else "<<>>",
    ]
    for index, lines in enumerate(pages):
        shown = " ".join([f"BT /F 12 Tf 14 TL {matrix} Tm", *(f"({x}) '" for x in lines), "ET"])
        shown += f" {(drawn or {}).get(index, '')}"
        objects += [
            "<</Type/Page/Parent 2 0 R/MediaBox[0 0 612 792]/Resources<</Font<</F 3 0 R>>>>"
            f"/Rotate {rotate}/Annots[{added}]/Contents {len(objects) + 2} 0 R>>",
            f"<</Length {len(shown)}>>stream\n{shown}\nendstream",
        ]
    for n, (title, page) in enumerate(bookmarks, 1):
        after = f"/Next {first_mark + n} 0 R" if n < len(bookmarks) else ""
        objects.append(f"<</Title({title})/Dest[{first_page + 2 * page} 0 R/Fit]{after}>>")
    pairs = " ".join(f"<{ord(a):02x}> <{ord(b):04x}>" for a, b in (letters or {}).items())
    mapping = f"{len(letters or {})} beginbfchar {pairs} endbfchar"
    objects.append(f"<</Length {len(mapping)}>>stream\n{mapping}\nendstream")
    objects += [f"<</Type/Annot/Rect[72 72 200 90]{each}>>" for each in annotations]
    body, table = "%PDF-1.4\n", f"xref\n0 {len(objects) + 1}\n0000000000 65535 f \n"
    for number, content in enumerate(objects, 1):
        table += f"{len(body):010} 00000 n \n"
        body += f"{number} 0 obj\n{content}\nendobj\n"
    trailer = f"trailer<</Size {len(objects) + 1}/Root 1 0 R/Info 4 0 R>>"
    return f"{body}{table}{trailer}\nstartxref\n{len(body)}\n%%EOF".encode()


async def test_passages_cite_pages_under_their_bookmarks(folder):
    pages = [["Cover"], [], ["Still the cover", "1. Methods", "We counted"], ["and counted."]]
    assert await folder.passages("a.pdf", make_pdf(pages, [("Methods", 2), ("Top", 0)])) == [
        ((), 1, 1, "Cover"),
        ((), 3, 3, "Still the cover"),
        (("Methods",), 3, 3, "We counted"),
        (("Methods",), 4, 4, "and counted."),
    ]
    hits = await folder.hits('temporal(start="1975-03-04", end="1975-03-05")')
    assert [(hit.title, hit.page) for hit in hits] == [("A report", n) for n in (1, 3, 3, 4)]


async def test_a_scan_and_a_broken_file_are_named(folder):
    report = await folder.index({"a.md": "x", "b.pdf": make_pdf([[]]), "c.pdf": b"%PDF-1.4 cut"})
    assert report.added == 1
    assert list(map(str, report.reasons)) == [
        "b.pdf: it has no text layer: run OCR on it first",
        "c.pdf: it is not a whole PDF",
    ]


async def test_without_the_extra_the_other_files_are_indexed(folder, monkeypatch):
    monkeypatch.setitem(sys.modules, "pypdfium2", None)
    monkeypatch.delitem(sys.modules, "frameweave.stores.ingest.readers.pdf", raising=False)
    report = await folder.index({"a.md": "x", "b.pdf": make_pdf([["y"]])})
    assert report.added == 1
    assert "'pdf' extra" in report.reasons[0].reason


@pytest.mark.parametrize("rotate", [0, 90, 180, 270])
@pytest.mark.parametrize(
    "matrix", ["1 0 0 1 300 400", "0 1 -1 0 300 400", "-1 0 0 -1 300 400", "0 -1 1 0 300 400"]
)
async def test_a_turned_page_is_read_in_order(folder, rotate, matrix):
    lines = ["First we count", "then we sort", "and last we merge"]
    pdf = make_pdf([lines], rotate=rotate, matrix=matrix)
    assert await folder.passages("a.pdf", pdf) == [((), 1, 1, "\n".join(lines))]


async def test_running_headers_and_page_numbers_are_left_out(folder):
    pages = [["Annual report", f"Total {n}", str(n + 10)] for n in range(1, 5)]
    texts = [text for *_, text in await folder.passages("a.pdf", make_pdf(pages))]
    assert texts == ["Annual report\nTotal 1", "Total 2", "Total 3", "Total 4"]


async def test_numbers_that_do_not_count_the_pages_stay(folder):
    pages = [[f"Invoice {n}", str(n * n)] for n in range(1, 6)]
    texts = [text for *_, text in await folder.passages("a.pdf", make_pdf(pages))]
    assert texts == ["\n".join(page) for page in pages]


SCAN = "q 612 0 0 792 0 0 cm BI /W 1 /H 1 /BPC 8 /CS /G ID x EI Q"
LOGO = SCAN.replace("612 0 0 792", "40 0 0 40")


async def test_scanned_pages_among_others_are_named(folder):
    pages = [["Lease"], [], [], [], ["Scanned by a phone"], ["Signed"], []]
    drawn = {1: SCAN, 2: SCAN, 4: SCAN, 5: LOGO, 6: "0 0 5 5 re f " * 50}
    report = await folder.index({"a.pdf": make_pdf(pages, drawn=drawn)})
    assert list(map(str, report.warnings)) == [
        "a.pdf: no text layer on pages 2-3, 5, 7: run OCR on it"
    ]


@pytest.mark.parametrize(
    ("letters", "warning"),
    [
        ("שלום", "right-to-left text on page 2 may be"),
        ("\ue001\ue002\ue003\ue004", "fonts that do not name"),
    ],
)
async def test_text_that_may_be_garbled_is_reported(folder, letters, warning):
    pdf = make_pdf([["Hello"], ["WXYZ"]], letters=dict(zip("WXYZ", letters, strict=True)))
    [note] = (await folder.index({"a.pdf": pdf})).warnings
    assert note.reason.startswith(warning)


@pytest.mark.parametrize("listed", [True, False])
async def test_form_values_and_notes_are_read(folder, listed):
    fields = [
        "/Subtype/Widget/FT/Tx/T(City)/V(Ljubljana)",
        "/Subtype/Widget/FT/Tx/T(Empty)",
        "/Subtype/Widget/FT/Tx/T(Password)/Ff 8192/V(secret)",
        "/Subtype/Widget/FT/Tx/T(Unseen)/F 2/V(secret)",
        "/Subtype/Widget/FT/Btn/T(Insured)/V/Yes/AS/Yes/AP<</N<</Yes 3 0 R>>>>",
        "/Subtype/Widget/FT/Btn/T(Urgent)/V/Off/AS/Off/AP<</N<</Yes 3 0 R>>>>",
        "/Subtype/Widget/FT/Ch/Ff 131072/T(Land)/Opt[[(SI)(Slovenia)]]/V(SI)",
        "/Subtype/FreeText/Contents(Paid in May)",
    ]
    pdf = make_pdf([["Claim"]], annotations=fields, form=listed)
    land = "Slovenia" if listed else "SI"
    text = f"Claim\nCity: Ljubljana\nInsured: Yes\nLand: {land}\nPaid in May"
    assert await folder.passages("a.pdf", pdf) == [((), 1, 1, text)]


@pytest.mark.parametrize(
    ("left", "right", "elsewhere", "word"),
    [
        ("inter", "national", "", "international"),
        ("third", "party", "", "third-party"),
        ("e", "mail", "", "e-mail"),
        ("e", "mail", "email", "email"),
        ("Baden", "Baden", "", "Baden-Baden"),
        ("state-of-the", "art", "", "state-of-the-art"),
        ("co", "op", "co-op", "co-op"),
        ("salt", "marsh", "marsh salt", "salt-marsh"),
    ],
)
async def test_a_hyphen_at_a_line_end_stays_if_it_is_spelling(folder, left, right, elsewhere, word):
    pdf = make_pdf([[f"Ask the {left}-", f"{right} desk {elsewhere}"]])
    [(*_, text)] = await folder.passages("a.pdf", pdf)
    assert text.split()[:4] == ["Ask", "the", word, "desk"]


@pytest.mark.parametrize("query", ["saltmarsh", "salt-marsh"])
async def test_a_doubtful_hyphen_is_found_either_way(folder, query):
    await folder.index({"a.pdf": make_pdf([["Birds of the salt-", "marsh nest here"]])})
    assert len((await folder.store.search(query)).hits) == 1


async def test_chinese_words_are_whole_across_lines_and_paragraphs_stay_apart(folder):
    letters = dict(zip("ABCDEF", "我们去图书馆", strict=True))
    pdf = make_pdf([["AB", "ABCDEFABCD", "EFABCDEFAB", "CDEF", "ABC"]], letters=letters)
    [(*_, text)] = await folder.passages("a.pdf", pdf)
    assert text.split("\n") == ["我们", "我们去图书馆" * 4, "我们去"]
