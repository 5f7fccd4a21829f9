from datetime import datetime

import pytest

from frameweave.frames import InputError
from frameweave.stores import Period
from frameweave.stores.ingest.dates import parse_date

SPELLINGS = {
    "2024-01-31": [
        *("2024/1/31", "20240131", 20240131, "31.01.2024", "31/1/2024", "1/31/2024"),
        *("31-Jan-2024", "January 31st, 2024", "Wed, 31 Jan 2024", "2024年1月31日"),
    ],
    "2024-02-01": ["01.02.2024"],
    "2024-01-31T17:30:00Z": [
        *("2024-01-31T17:30", "2024-01-31 18:30:00+01:00", "2024-01-31 17:30:00.000 UTC"),
        *("1/31/2024 5:30 PM", "Wed, 31 Jan 2024 12:30:00 EST", "Wed, 31 Jan 2024 12:30:00 -0500"),
        *("20240131T173000Z", 1706722200, 1706722200000),
    ],
    "2024-01-31T09:00:00Z": ["2024013109", 202401310900, "20240131090000", "2024-01-31 9:00 am"],
    "2024-01-31T13:00:00Z": ["2024-01-31 13:00 pm", {"created": "2024-01-31 1:00 PM"}],
    "2000-01-01T00:00:00Z": [946684800, 946684800.25, "946684800000", "2000-01-01 12:00 am"],
    "1975-12": ["1975-12", "December 1975"],
    "1975": [1975, 1975.0],
}


@pytest.mark.parametrize(
    ("iso", "written"), [(iso, each) for iso, ways in SPELLINGS.items() for each in ways]
)
def test_spellings(iso, written):
    assert parse_date(written).iso == iso


def test_a_date_lasts_as_long_as_it_is_vague():
    end = datetime(1976, 1, 1)
    assert parse_date("1975").period == Period(datetime(1975, 1, 1), end)
    assert parse_date("1975-12").period == Period(datetime(1975, 12, 1), end)
    assert parse_date("1975-12-31").period == Period(datetime(1975, 12, 31), end)


@pytest.mark.parametrize(
    "written",
    [
        *("01/02/2024", "2024-02-30", "1/2/24", "45322", "soon", "9999-12-31", True, [1]),
        *("2024-01-31 13:00 am", "2024-01-31 25:00 pm", "20241331090000", {"updated": 2024}),
    ],
)
def test_nothing_is_guessed(written):
    with pytest.raises(InputError, match="YYYY-MM-DD"):
        parse_date(written)
