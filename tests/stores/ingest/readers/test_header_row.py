import pytest


async def read(folder, table):
    report = await folder.index({"a.csv": table})
    assert report.reasons == ()
    notes = [note.reason for note in report.warnings if "header" in note.reason]
    return [list(hit.metadata) for hit in await folder.hits()], notes


@pytest.mark.parametrize(
    ("table", "names"),
    [
        (",town,land\n0,Lyon,France\n1,Graz,Austria", ["column_1", "town", "land"]),
        (",town\na,Lyon\nb,Graz", ["column_1", "town"]),
        ('"town","size"\n"1","Lyon",5\n"2","Graz",3', ["column_1", "town", "size"]),
        ("town,,size\nLyon,x,5\nGraz,y,3", ["town", "column_2", "size"]),
        ("size,size_3,size\n1,2,3\n4,5,6", ["size", "size_3", "size_3_3"]),
        (",0,1,2\n0,5,6,7\n1,8,9,4", ["column_1", "0", "1", "2"]),
        ("Land,2019,2020\nChad,5,6\nMali,7,8", ["Land", "2019", "2020"]),
        ("district,2022\nAK-1,-14.6\nAL-1,3.5", ["district", "2022"]),
        ("Sales,by town,\nTown,Q1,Q2\nLyon,5,6\nGraz,7,8", ["Town", "Q1", "Q2"]),
        (
            "Wort,Bedeutung\nApfel,Eine rote Frucht am Baum\nAal,Ein Fisch im Fluss",
            ["Wort", "Bedeutung"],
        ),
    ],
)
async def test_a_header_is_found_though_it_has_gaps_or_numbers(folder, table, names):
    assert await read(folder, table) == ([names, names], [])


@pytest.mark.parametrize(
    "table",
    [
        "Lyon,522250\nGraz,291072\nOslo,709037",
        "5.1;3.5\n4.9;3.0\n4.7;3.2",
        "Ann,ann@example.org\nBo,bo@example.org\nCy,cy@example.org",
        "K1,Kettle\nT4,Toaster\nM2,Mixer",
        "Lyon,France\nGraz,Austria\nNice,France",
        "oak,A tall tree\nelm,A rare tree\nyew,A dark tree",
        "Lyon,5,\nGraz,3,x\nOslo,7,y",
    ],
)
async def test_a_table_with_no_header_keeps_its_first_row_and_is_reported(folder, table):
    rows, [note] = await read(folder, table)
    assert [names[:2] for names in rows] == [["column_1", "column_2"]] * 3
    assert "no header row" in note


async def test_a_header_of_two_rows_is_joined(folder):
    table = "Who,Rate,,\n,tea,jam,pie\n1,2,4,\n2,,3,5"
    rows = [["Who", "Rate tea", "Rate jam"], ["Who", "Rate jam", "Rate pie"]]
    assert await read(folder, table) == (rows, [])


async def test_a_first_row_that_could_be_either_is_reported(folder):
    _, [note] = await read(folder, "Lyon,France\nGraz,Austria\nOslo,Norway")
    assert note.startswith("'Lyon, France' is taken as the header row")


async def test_the_text_above_a_table_finds_its_first_row(folder):
    await folder.index({"a.csv": "Harbour dues\n\nid,fee\na,1\nb,2\n"})
    assert await folder.found("harbour") == ["a"]
    first, second = (hit.text for hit in await folder.hits())
    assert (first, second) == ("fee: 1\ncaption: Harbour dues", "fee: 2")
