import io
import json
import sys
from datetime import date
from itertools import chain
from pathlib import Path
from zipfile import ZipFile

import pytest

from frameweave.cli import main
from frameweave.harness.research import Research
from frameweave.harness.research.report import place_of
from frameweave.stores.ingest.readers import office

from .office_files import docx, ods, paragraph, run, xlsx, zipped

pptx = pytest.importorskip("pptx", reason="needs the office extra")

HANDBOOK = docx(
    paragraph("Staff handbook", "Title"),
    paragraph("Leave 2", "Contents"),
    paragraph("Leave", "H1"),
    paragraph("Sabbaticals", "H2"),
    paragraph("They last &lt;six&gt; months."),
    paragraph("Pay", "H1"),
    paragraph("It comes monthly."),
)
STOCK = [["id", "name", "price"], [1, "Kettle", 25.5], [2, "Toaster", 40]]


def saved(deck):
    deck.save(data := io.BytesIO())
    return data.getvalue()


def slides(*pairs):
    deck = pptx.Presentation()
    for title, body in pairs:
        slide = deck.slides.add_slide(deck.slide_layouts[1])
        slide.shapes.title.text, slide.placeholders[1].text = title, body
    return deck


async def test_a_document_is_cited_by_its_headings(folder):
    assert await folder.passages("a.docx", HANDBOOK) == [
        ((), 1, 1, "Staff handbook"),
        (("Leave", "Sabbaticals"), None, None, "They last <six> months."),
        (("Pay",), None, None, "It comes monthly."),
    ]
    assert (await folder.hits())[0].title == "Staff handbook"


async def test_a_template_s_own_heading_styles_count(folder):
    styles = (
        '<w:style w:type="paragraph" w:styleId="A"><w:name w:val="Clause"/>'
        '<w:pPr><w:outlineLvl w:val="0"/></w:pPr></w:style>'
        '<w:style w:type="paragraph" w:styleId="B"><w:name w:val="Annex"/>'
        '<w:basedOn w:val="A"/></w:style>'
    )
    body = paragraph("Term", "A"), paragraph("A year."), paragraph("Fees", "B"), paragraph("None.")
    found = await folder.passages("a.docx", docx(*body, styles=styles))
    assert [(path, text) for path, *_, text in found] == [
        (("Term",), "A year."),
        (("Fees",), "None."),
    ]


async def test_changes_are_accepted_and_notes_have_their_own_headings(folder):
    changed = (
        f"<w:del><w:r><w:delText>ten</w:delText></w:r></w:del><w:ins>{run('five')}</w:ins>"
        '<w:r><w:footnoteReference w:id="1"/><w:commentReference w:id="1"/></w:r>'
        "<m:oMath><m:r><m:t>x</m:t></m:r></m:oMath>"
    )
    data = docx(
        paragraph("Rates", "H1"),
        paragraph("The rate is ", more=changed),
        footnotes=f'<w:footnote w:id="1">{paragraph("Before tax.")}</w:footnote>',
        comments=f'<w:comment w:id="1">{paragraph("Too low?")}</w:comment>',
    )
    report = await folder.index({"a.docx": data})
    texts = {hit.path[-1]: hit.text for hit in await folder.hits()}
    assert texts["Rates"].startswith("The rate is five[1]")
    assert (texts["Notes"], texts["Comments"].endswith("Too low?")) == ("- Before tax.", True)
    assert [note.reason for note in report.warnings] == ["its equations are not read"]


async def test_a_slide_has_its_shapes_tables_charts_and_notes(folder):
    from pptx.chart.data import CategoryChartData
    from pptx.enum.chart import XL_CHART_TYPE

    deck = slides(("Plan\vfor spring", "Hire two\nOpen Oslo"), ("", ""), ("", "No title"))
    first, box = deck.slides[0], (0, 0, 99, 99)
    first.shapes.add_group_shape().shapes.add_textbox(*box).text = "In a group"
    table = first.shapes.add_table(2, 2, *box).table
    for cell, text in zip(table.iter_cells(), ["Team", "Size", "Sales", "4"], strict=True):
        cell.text = text
    chart = CategoryChartData()
    chart.categories = ["North", "South"]
    chart.add_series("Revenue", (7, 9))
    first.shapes.add_chart(XL_CHART_TYPE.PIE, *box, chart)
    first.notes_slide.notes_text_frame.text = "Mention the lease."
    await folder.index({"a.pptx": saved(deck)})
    one, three = await folder.hits()
    assert (one.page, one.path[-1], three.page, three.path[-1]) == (1, one.title, 3, "Slide 3")
    assert one.title == "Plan for spring"
    assert one.text.split("\n\n") == [
        "Hire two\nOpen Oslo",
        "In a group",
        "Team | Size\nSales | 4",
        " | North | South\nRevenue | 7 | 9",
        "Notes: Mention the lease.",
    ]


async def test_a_sheet_s_rows_are_records_with_their_row_numbers(folder):
    rows = {
        "B2": ["Stock list"],
        "B4": ["id", "name", "weight", "size", "date", "sold", "code"],
        "B5": [1, "Kettle", 1.125, "1,5", date(2024, 2, 1), True, "007"],
        "B7": [2, "Toaster", 2.375, "2,5", date(2023, 1, 2), False, "008"],
    }
    await folder.index({"a.xlsx": xlsx({"Stock": rows, "Empty": []})})
    kettle, toaster = await folder.hits()
    assert (kettle.doc_id, kettle.path, kettle.start_line) == (
        "1",
        ("a.xlsx", "Stock", "Kettle"),
        5,
    )
    assert (toaster.start_line, toaster.end_line) == (7, 7)
    assert kettle.metadata.items() >= {"weight": 1.125, "sold": True, "code": "007"}.items()
    assert await folder.ids('field("weight", gt=2)') == ["2"]
    assert await folder.ids('written_between("2024-02-01", "2024-02-02")') == ["1"]


async def test_sheets_may_share_ids_and_hidden_ones_are_reported(folder):
    sheets = {"Shop": STOCK, "Depot": STOCK, "Note": [["Counted in May"]], "Old": STOCK}
    report = await folder.index({"a.xlsx": xlsx(sheets, lambda book: book.worksheets()[3].hide())})
    assert await folder.ids() == ["1", "2", "a.xlsx/Depot#1", "a.xlsx/Depot#2", "a.xlsx/Note:1"]
    assert "sheet Old: it is hidden, and so not read" in [note.reason for note in report.warnings]
    assert (report.skipped, (await folder.index()).unchanged) == (0, 5)


async def test_stacked_tables_and_merged_labels_keep_their_meaning(folder):
    rows = [["team", "size"], ["", 3], ["", 4], [], ["Sales", 5], ["Legal", 6], []]
    rows += [["site", "rent"], ["Oslo", 900]]
    data = xlsx({"S": rows}, lambda book: book.worksheets()[0].merge_range("A2:A3", "Support"))
    await folder.index({"a.xlsx": data})
    assert {hit.start_line: hit.metadata for hit in await folder.hits()} == {
        2: {"team": "Support", "size": 3},
        3: {"team": "Support", "size": 4},
        5: {"team": "Sales", "size": 5},
        6: {"team": "Legal", "size": 6},
        9: {"site": "Oslo", "rent": 900},
    }


async def test_tables_beside_or_right_above_another_keep_their_own_headers(folder):
    rows = {"A1": ["team", "size"], "A2": ["Sales", 5], "A3": ["Legal", 6], "A4": ["Ops", 7]}
    beside = {"D4": ["site", "rent"], "D5": ["Oslo", 900], "D6": ["Rome", 700]}
    below = {"A5": ["id", "name", "price"]} | {f"A{n}": [n, "Pan", 9] for n in range(6, 12)}
    spaced = [["team", "size", "", "site", "rent"], ["Sales", 5, "", "Oslo", 900]]
    sheets = {"Beside": rows | beside, "Below": rows | below, "Spaced": spaced}
    await folder.index({"a.xlsx": xlsx(sheets)})
    found = {(hit.path[1], hit.start_line): hit.metadata for hit in await folder.hits()}
    assert found["Beside", 4] == found["Below", 4] == {"team": "Ops", "size": 7}
    assert (found["Beside", 5], found["Below", 6]) == ({"site": "Oslo", "rent": 900}, {"price": 9})
    assert found["Spaced", 2] == {"team": "Sales", "size": 5, "site": "Oslo", "rent": 900}


async def test_a_formula_gives_its_saved_value_or_a_warning(folder):
    def add_formulas(book):
        book.worksheets()[0].write_formula("C2", "=20+6", value=26)
        book.worksheets()[0].write_formula("C3", "=20+7", value="")

    report = await folder.index({"a.xlsx": xlsx({"S": STOCK}, add_formulas)})
    assert [hit.metadata for hit in await folder.hits()] == [{"price": 26}, {}]
    assert [note.reason[:24] for note in report.warnings] == ["no value was saved for 1"]


async def test_an_open_document_sheet_reads_alike(folder):
    await folder.index({"a.ods": ods(2, STOCK[0], STOCK[1], 3, STOCK[2], 1_048_000)})
    found = [(hit.path[1:], hit.start_line, hit.metadata) for hit in await folder.hits()]
    assert found == [
        (("Stock", "Kettle"), 4, {"price": 25.5}),
        (("Stock", "Toaster"), 8, {"price": 40}),
    ]


OLE = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + bytes(500)


@pytest.mark.parametrize("suffix", ["docx", "pptx", "xlsx", "ods"])
@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (b"", "it is empty"),
        (HANDBOOK[:-40], "it is damaged"),
        (zipped({"a.txt": "text"}), "it is damaged, or not a"),
        (OLE + "EncryptedPackage".encode("utf-16-le"), "protected by a password"),
        (ods(manifest="<manifest:encryption-data/>"), "protected by a password"),
        (OLE, "Office 2003"),
        (zipped({"media/a.png": bytes(3 << 20)}), "it unpacks to more than 2 MiB"),
    ],
    ids=range(7),
)
async def test_a_file_that_cannot_be_read_says_why(folder, monkeypatch, suffix, data, reason):
    monkeypatch.setattr(office, "UNPACKED_LIMIT", 2 << 20)
    report = await folder.index({f"a.{suffix}": data, f"~$a.{suffix}": "owner", "b.txt": "Fine."})
    ((source, said),) = [(note.source, note.reason) for note in report.reasons]
    assert (source, report.added) == (f"a.{suffix}", 1)
    is_old_workbook = data == OLE and suffix in ("xlsx", "ods")
    assert ("it is damaged" if is_old_workbook else reason) in said


async def test_what_would_fill_the_memory_is_refused_unparsed(folder):
    files = {
        "long.docx": docx(" " * office.MARKUP_LIMIT),
        "stray.ods": ods(STOCK[0], 1_000_000, ["x"] * 11),
        "stray.xlsx": xlsx({"S": {"A1": STOCK[0], "K1000002": ["x"]}}),
    }
    long, *strays = (note.reason for note in (await folder.index(files)).reasons)
    assert long == "its text and layout unpack to more than 32 MiB"
    assert ["as far as row 1,000,002" in reason for reason in strays] == [True] * 2


async def test_without_the_extra_each_file_names_it(folder, monkeypatch):
    for reader, package in ("docx", "mammoth"), ("pptx", "pptx"), ("workbook", "python_calamine"):
        monkeypatch.delitem(sys.modules, office.__name__.replace("office", reader), raising=False)
        monkeypatch.setitem(sys.modules, package, None)
    report = await folder.index(dict.fromkeys(["a.docx", "a.pptx", "a.ods"], HANDBOOK))
    assert ["'office' extra" in note.reason for note in report.reasons] == [True] * 3


@pytest.mark.parametrize(
    ("name", "make", "place"),
    [
        ("a.docx", lambda: HANDBOOK, "a.docx\n"),
        ("a.docx", lambda: docx(paragraph("Pay"), paragraph("monthly")), "a.docx, paragraphs 1-2"),
        ("a.pptx", lambda: saved(slides(("A", "B"), ("Pay", "It is monthly."))), "a.pptx, slide 2"),
        ("a.xlsx", lambda: xlsx({"Pay": [*STOCK, [3, "monthly", 1]]}), "a.xlsx, sheet Pay, row 4"),
    ],
)
def test_the_commands_name_the_place(tmp_path, capsys, name, make, place):
    (tmp_path / name).write_bytes(make())
    assert main(["ask", str(tmp_path / name), "monthly"]) == 0
    assert place in capsys.readouterr().out
    main(["index", str(tmp_path / name), "--db", db := str(tmp_path / "a.db")])
    main(["search", "monthly", "--db", db])
    assert f"1. {place.strip()} " in capsys.readouterr().out


async def test_research_quotes_documents_and_slides(tmp_path):
    (tmp_path / "a.docx").write_bytes(HANDBOOK)
    (tmp_path / "b.pptx").write_bytes(saved(slides(("A", "B"), ("Pay", "It is monthly."))))
    request = {"id": "a", "tenant": "t", "mode": "source-location", "query": "monthly"}
    (tmp_path / "c.docx").write_bytes(docx(paragraph("Rent is monthly.")))
    request["documents"] = ["a.docx", "b.pptx", "c.docx"]
    report = await Research(":memory:", folder=tmp_path).run(request)
    assert sorted(map(place_of, report.evidence)) == [
        "a.docx",
        "b.pptx, slide 2",
        "c.docx, paragraph 1",
    ]


async def test_each_piece_of_a_long_table_has_its_header(folder):
    rows = [("Team", "Duty"), *((f"T{n}", "keeps watch " * 9) for n in range(30))]
    deck = slides(("Duties", ""))
    table = deck.slides[0].shapes.add_table(len(rows), 2, 0, 0, 99, 99).table
    for cell, text in zip(table.iter_cells(), chain(*rows), strict=True):
        cell.text = text
    word = "".join(
        f"<w:tr><w:tc>{paragraph(a)}</w:tc><w:tc>{paragraph(b)}</w:tc></w:tr>" for a, b in rows
    )
    source = "\n".join(f"{a} | {b}" for a, b in [rows[0], ("---", "---"), *rows[1:]])
    cells = [{"cell_type": "markdown", "source": text} for text in ("# Duties", source)]
    files = {"a.pptx": saved(deck), "a.docx": docx(f"<w:tbl>{word}</w:tbl>")}
    await folder.index(files | {"a.ipynb": json.dumps({"nbformat": 4, "cells": cells})})
    hits = await folder.hits()
    assert len(hits) >= 9
    assert [hit.source for hit in hits if not hit.text.startswith("Team | Duty\n")] == []


async def test_an_open_document_sheet_needs_no_mime_type(folder):
    with ZipFile(io.BytesIO(ods(*STOCK))) as whole:
        parts = {name: whole.read(name) for name in whole.namelist() if name != "mimetype"}
    await folder.index({"a.ods": zipped(parts)})
    assert await folder.found("toaster") == ["2"]


async def test_what_is_on_a_sheet_but_in_no_cell_gets_a_warning(folder):
    def annotate(book):
        book.worksheets()[0].write_comment("B2", "Recalled")
        book.worksheets()[0].insert_textbox("E2", "Prices exclude tax")

    noted = ["3", "Pan</text:p><office:annotation><text:p>Old</text:p></office:annotation><text:p>"]
    report = await folder.index(
        {"a.xlsx": xlsx({"S": STOCK}, annotate), "b.ods": ods(STOCK[0], noted)}
    )
    assert [note.reason for note in report.warnings] == [
        "its comments and text boxes are not read",
        "its comments are not read",
    ]


async def test_headers_and_footers_are_read_once_and_without_page_numbers(folder):
    header = paragraph("Policy &lt;HR-7&gt;", more=f"<w:r><w:tab/></w:r>{run('Draft')}")
    data = docx(
        paragraph("Body."), header1=header, header2=header, footer1=paragraph("Page 1 of 3")
    )
    await folder.index({"a.docx": data})
    body, margins = await folder.hits()
    assert (body.title, body.text, margins.text) == ("a", "Body.", "Policy <HR-7> Draft")
    assert (body.start_line, margins.start_line) == (1, None)
    await folder.index({"a.docx": docx(paragraph("Pay", "H1"), paragraph("Body."), header1=header)})
    last = (await folder.hits())[-1]
    assert (last.title, last.path[-1]) == ("Pay", "Headers and footers")


async def test_a_document_without_headings_is_cited_by_paragraph(folder):
    def clause(number):
        return paragraph(f"Clause{number}\n{'word ' * 70}", more=f"<w:r><w:br/></w:r>{run('end')}")

    blank = paragraph("", more='<w:bookmarkStart w:id="1" w:name="here"/>')
    rows = (
        f"<w:tr><w:tc>{clause(n)}</w:tc><w:tc>{paragraph('x')}</w:tc></w:tr>" for n in range(9, 19)
    )
    noted = paragraph("Clause19", more='<w:r><w:footnoteReference w:id="1"/></w:r>')
    body = *(clause(n) + blank for n in range(1, 9)), f"<w:tbl>{''.join(rows)}</w:tbl>", noted
    data = docx(*body, footnotes=f'<w:footnote w:id="1">{paragraph("Net.")}</w:footnote>')
    await folder.index({"lease.docx": data})
    *hits, notes = await folder.hits()
    cited = [n for hit in hits for n in range(hit.start_line, hit.end_line + 1)]
    assert (len(hits) > 3, cited) == (True, list(range(1, 20)))
    for hit in hits:
        assert all(f"Clause{n}" in hit.text for n in range(hit.start_line, hit.end_line + 1))
    assert (notes.title, notes.path[-1], notes.start_line) == ("lease", "Notes", None)


async def test_a_workbook_s_charts_get_a_warning(folder):
    def chart(book):
        made = book.add_chart({"type": "pie"})
        made.add_series({"values": "=S!$C$2:$C$3"})
        return made

    with ZipFile(io.BytesIO(ods(*STOCK))) as plain:
        parts = {name: plain.read(name) for name in plain.namelist()}
    files = {
        "a.xlsx": xlsx({"S": STOCK}, lambda b: b.worksheets()[0].insert_chart("E2", chart(b))),
        "b.xlsx": xlsx({"S": STOCK}, lambda b: b.add_chartsheet().set_chart(chart(b))),
        "c.ods": zipped(parts | {"Object 1/content.xml": "<chart:chart ></chart:chart>"}),
    }
    warnings = (await folder.index(files)).warnings
    assert [n.source for n in warnings if n.reason == "its charts are not read"] == list(files)


XLS = (Path(__file__).parents[3] / "fixtures" / "stock.xls").read_bytes()
"""Written by xlwt: `STOCK` from row 2, with one date, and a hidden sheet."""


async def test_an_excel_2003_workbook_reads_alike(folder):
    report = await folder.index({"a.xls": XLS})
    assert [(hit.path[1:], hit.start_line, hit.metadata) for hit in await folder.hits()] == [
        (("Stock", "Kettle"), 3, {"price": 25.5, "date": "2024-02-01"}),
        (("Stock", "Toaster"), 4, {"price": 40}),
    ]
    assert [note.reason for note in report.warnings] == ["sheet Old: it is hidden, and so not read"]


async def test_an_excel_2003_workbook_that_is_damaged_or_too_wide_is_named(folder, monkeypatch):
    monkeypatch.setattr("frameweave.stores.ingest.readers.sheet_extent.CELL_LIMIT", 15)
    # calamine panics at this one.
    changed = XLS[:1581] + b"\x38" + XLS[1582:]
    report = await folder.index(
        {"a.xls": XLS[:2000], "b.xls": changed, "c.xls": XLS, "d.txt": "Fine."}
    )
    cut, panicked, wide = (note.reason for note in report.reasons)
    assert (cut[:13], panicked[:13], report.added) == ("it is damaged", "it is damaged", 1)
    assert "as far as row 4 and column 4" in wide
