import sys

import pytest

pytest.importorskip("pypdfium2", reason="needs the pdf extra")


def make_pdf(pages, bookmarks=(), rotate=0, matrix="1 0 0 1 72 720"):
    """A PDF with these lines on each page, and a bookmark for each (title, page index)."""
    first_page, first_mark = 6, 6 + 2 * len(pages)
    kids = " ".join(f"{first_page + 2 * n} 0 R" for n in range(len(pages)))
    objects = [
        "<</Type/Catalog/Pages 2 0 R/Outlines 5 0 R>>",
        f"<</Type/Pages/Kids[{kids}]/Count {len(pages)}>>",
        "<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>",
        "<</Title(A report)/CreationDate(D:19750304120000Z)>>",
        f"<</First {first_mark} 0 R>>" if bookmarks else "<<>>",
    ]
    for lines in pages:
        shown = " ".join([f"BT /F 12 Tf 14 TL {matrix} Tm", *(f"({x}) '" for x in lines), "ET"])
        objects += [
            "<</Type/Page/Parent 2 0 R/MediaBox[0 0 612 792]/Resources<</Font<</F 3 0 R>>>>"
            f"/Rotate {rotate}/Contents {len(objects) + 2} 0 R>>",
            f"<</Length {len(shown)}>>stream\n{shown}\nendstream",
        ]
    for n, (title, page) in enumerate(bookmarks, 1):
        after = f"/Next {first_mark + n} 0 R" if n < len(bookmarks) else ""
        objects.append(f"<</Title({title})/Dest[{first_page + 2 * page} 0 R/Fit]{after}>>")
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
