import csv
import json

import pytest

from frameweave.stores.ingest import PASSAGE_LIMIT
from frameweave.stores.ingest.readers.table import SAMPLE_LINES
from frameweave.stores.ingest.report import NOTES_KEPT
from frameweave.stores.ingest.structure.rows import RECORD_LIMIT

CLEAN = 'id,title,text,date,size\n007,Café,"One, two",2024-01-31,1234.5\nb,Inn,Three,2024-02-03,2\n'


def jsonl(*rows):
    return "\n".join(row if isinstance(row, str) else json.dumps(row) for row in rows)


def lines(notes):
    return [note.line for note in notes]


@pytest.mark.parametrize("nested", [False, True])
async def test_facts_stand_at_the_top_or_under_metadata(folder, nested):
    facts = {"date": "1975-03-04", "cites": [7, "doc:1"], "lat": 34.05, "lon": -118.24, "kind": "x"}
    row = {"_id": "doc:2", "name": "Los Angeles"} | ({"metadata": facts} if nested else facts)
    await folder.index({"a.jsonl": jsonl({"id": 7, "text": "other"}, "", row)})
    [hit] = await folder.hits(
        'and(cites("7"), cites("doc:1"), temporal(start="1975-01-01", end="1976-01-01"),'
        ' spatial(minX=167, minY=0, maxX=-67, maxY=60), field("kind", eq="x"), text("angeles"))'
    )
    assert (hit.doc_id, hit.source, hit.start_line, hit.end_line) == ("doc:2", "a.jsonl", 3, 3)
    shown = "" if nested else "date: 1975-03-04\nlat: 34.05\nlon: -118.24\nkind: x"
    assert (hit.title, hit.text) == ("Los Angeles", shown)
    assert await folder.ids() == ["7", "doc:2"]


async def test_a_bad_record_is_reported_with_its_line_and_the_rest_is_kept(folder):
    bad = ['{"_id": "cut', "[1]", {"_id": [1], "text": "x"}, {}, "[" * 10**5]
    again = {"_id": "a", "text": "second"}
    loose = '{"_id": "z", "text": "half \\ud83d", "n": NaN},'
    report = await folder.index({"a.jsonl": jsonl({"_id": "a", "text": "x"}, *bad, again, loose)})
    assert lines(report.reasons) == [2, 3, 4, 5, 6, 7]
    assert report.reasons[-1].reason == "the id 'a' is taken by a.jsonl, line 1"
    assert [hit.text for hit in await folder.hits()] == ["x", "half \ufffd"]


async def test_a_doubtful_fact_is_a_warning_and_the_record_is_kept(folder):
    doubts = [{"date": "01/02/2024"}, {"lat": 91, "lon": 0}, {"lat": 1}, {"cites": [{}]}]
    rows = [{"_id": n, "text": "x"} | doubt for n, doubt in enumerate(doubts)]
    report = await folder.index({"a.jsonl": jsonl(*rows)})
    assert (report.added, lines(report.warnings)) == (4, [1, 2, 3, 4])
    assert "'01/02/2024' could be day or month first" in report.warnings[0].reason


async def test_rows_with_no_id_or_text_are_still_found(folder):
    report = await folder.index({"faq.csv": "question,answer\nWhy?,Because.\nHow?,Gently.\n"})
    assert (report.added, report.warned) == (2, 1)
    assert await folder.ids('text("gently")') == ["faq.csv:2"]


async def test_a_long_text_is_split_and_each_part_cites_its_row(folder):
    limit = csv.field_size_limit()
    await folder.index({"a.csv": f'id,text\na,"first\n{"word " * (limit // 4)}"\nb,next\n'})
    *parts, last = await folder.hits()
    assert {(hit.start_line, hit.end_line) for hit in parts} == {(2, 3)}
    assert max(len(hit.text) for hit in parts) <= PASSAGE_LIMIT
    assert (last.start_line, csv.field_size_limit()) == (4, limit)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.jsonl", '{"id": "a", "text": "x"}\n%s\n{"id": "b", "text": "y"}'),
        ("a.csv", "id,text\n%s\na,x\nb,y"),
    ],
)
async def test_a_record_past_the_limit_costs_only_itself(folder, name, content):
    report = await folder.index({name: content % ("x" * (RECORD_LIMIT + 1))})
    assert (report.added, lines(report.reasons)) == (2, [2])
    assert "longer than" in report.reasons[0].reason


async def test_notes_past_the_limit_are_only_counted(folder):
    report = await folder.index({"a.jsonl": "oops\n" * (NOTES_KEPT + 1)})
    assert (report.skipped, len(report.reasons)) == (NOTES_KEPT + 1, NOTES_KEPT)


TABLES = {
    "clean": CLEAN,
    "excel": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "unicode text": CLEAN.replace(",", "\t").replace("\t ", ", ").encode("utf-16"),
    "german": "ID;Title;Text;Date;size\n007;Café;One, two;31.01.2024;1.234,5\n"
    "b;Inn;Three;03.02.2024;2\n".encode("cp1252"),
    "american": CLEAN.replace("2024-01-31", "1/31/2024")
    .replace("2024-02-03", "2/3/2024")
    .replace("1234.5", '"1,234.50"'),
    "british": CLEAN.replace("2024-01-31", "31/01/2024").replace("2024-02-03", "03/02/2024"),
    "titled": "Places to stay,,,,\nPrinted today\n\n" + CLEAN + ",,,,\n\n",
    "stated delimiter": "sep=|\n" + CLEAN.replace(",", "|").replace("| ", ", "),
    "padded": CLEAN.replace(",", " , ").replace(" ,  ", ", "),
    "trailing delimiters": CLEAN.replace("\n", ",\n"),
    "header again": CLEAN.replace("\nb,", "\nid,title,text,date,size\nb,"),
    "kept as text": CLEAN.replace("007", '="007"'),
}


@pytest.mark.parametrize("content", TABLES.values(), ids=TABLES)
async def test_tables_as_people_save_them_read_like_clean_ones(folder, content):
    report = await folder.index({"a.csv": content})
    assert report.reasons == ()
    assert ["cp1252" in note.reason for note in report.warnings] == [True] * (
        content is TABLES["german"]
    )
    hits = await folder.hits()
    assert [(hit.doc_id, hit.title, hit.text.split("\n")[0], hit.metadata) for hit in hits] == [
        ("007", "Café", "One, two", {"date": "2024-01-31", "size": 1234.5}),
        ("b", "Inn", "Three", {"date": "2024-02-03", "size": 2}),
    ]


async def test_a_broken_row_costs_only_itself(folder):
    table = 'id,text\na,"never closed\nb,fine\nc,one,too many\nd,"quoted"\nfootnote\ne,"open\nf,x'
    report = await folder.index({"a.csv": table})
    assert lines(report.reasons) == [2, 4, 6, 7]
    assert await folder.ids() == ["b", "d", "f"]


async def test_a_file_of_unclosed_quotes_is_refused(folder, monkeypatch):
    monkeypatch.setattr("frameweave.stores.ingest.readers.table.REREAD_LIMIT", 44)
    report = await folder.index({"a.csv": "id,text\n" + 'a","b\n' * 10})
    assert str(report.reasons[0]) == "a.csv: too many of its quotes are never closed"


async def test_cells_become_what_their_column_is(folder):
    table = (
        "id,text,zip,version,n,ok,cites\na,NA,01234,3.10,1 000,TRUE,b; c\nb,x,12345,3.9,N/A,false,"
    )
    await folder.index({"a.csv": table})
    assert [(hit.text, hit.metadata) for hit in await folder.hits()] == [
        (
            "NA\nzip: 01234\nversion: 3.10\nn: 1 000\nok: TRUE",
            {"zip": "01234", "version": "3.10", "n": 1000, "ok": True},
        ),
        ("x\nzip: 12345\nversion: 3.9\nok: false", {"zip": "12345", "version": "3.9", "ok": False}),
    ]
    assert await folder.ids('and(cites("b"), cites("c"))') == ["a"]


async def test_a_number_that_could_mean_two_things_is_not_guessed(folder):
    report = await folder.index({"a.csv": "id;text;n\na;x;1.234\n"})
    assert "1.234 in n could be" in report.warnings[0].reason
    assert (await folder.hits())[0].metadata == {"n": "1.234"}


async def test_a_header_past_the_limit_is_not_missed_in_silence(folder):
    report = await folder.index({"a.csv": "\n" * SAMPLE_LINES + CLEAN})
    assert "no header row" in report.reasons[0].reason


@pytest.mark.parametrize(
    "cell", ["-1200", '"-$1,200"', '"(1,200.00)"', "1200-", "\u22121\u00a0200 €"]
)
async def test_amounts_are_numbers(folder, cell):
    await folder.index({"a.csv": f"id,text,n\na,x,{cell}\n"})
    assert await folder.ids('field("n", eq=-1200)') == ["a"]


@pytest.mark.parametrize(
    ("name", "content", "warning"),
    [
        ("a.csv", "id,text,n\na,x,12 kg\nb,y,3 kg", "such as '12 kg' in n are kept as text"),
        ("a.csv", "id,text,n\na,x,1\nb,y,2\nc,z,#DIV/0!", "such as '#DIV/0!' in n"),
        ("a.csv", "id,text\na,x\n,y", "line 3: it has no id; indexed as a.csv:2"),
        ("a.csv", "id,text,n\na,x,1\nb,y", "line 3: expected 3 fields, found 2"),
        (
            "a.jsonl",
            jsonl(*({"id": i, "text": "", "n": n} for i, n in enumerate([1, "2"]))),
            "quotes",
        ),
    ],
    ids=range(5),
)
async def test_what_a_filter_would_miss_is_pointed_out(folder, name, content, warning):
    [note] = (await folder.index({name: content})).warnings
    assert warning in str(note)


@pytest.mark.parametrize(("indent", "added"), [(None, 2), (2, 0)])
async def test_an_array_is_read_or_refused_whole(folder, indent, added):
    array = json.dumps([{"id": 1, "text": "x"}, {"id": 2, "text": "y"}], indent=indent)
    report = await folder.index({"a.jsonl": array})
    assert (report.added, report.skipped) == (added, not added)


async def test_a_place_that_cannot_be_read_gets_one_warning(folder):
    report = await folder.index({"a.csv": "id,lat,lon\na,1.5,2.5\nb,1.5,181.5\n"})
    assert [note.reason[:22] for note in report.warnings] == ["longitude must be from"]


async def test_a_coordinate_is_a_number_even_if_it_makes_no_place(folder):
    places = "id,lat,lon\na,about 45,4.85\nb,,4.85\nc,45.75,\nd,45.75,4.85\ne,1e999,4.85\n"
    report = await folder.index({"a.csv": places, "b.csv": 'id,long\nf,"1,200.5"\n'})
    assert report.reasons == ()
    assert await folder.ids('field("lon", eq=4.85)') == ["a", "b", "d", "e"]
    assert await folder.ids('field("lat", gt=45)') == ["c", "d"]
    assert await folder.ids('field("long", eq=1200.5)') == ["f"]
