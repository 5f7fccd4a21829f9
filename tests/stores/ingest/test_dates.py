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
    "written", ["01/02/2024", "2024-02-30", "1/2/24", "45322", "soon", "9999-12-31", True, [1]]
)
def test_nothing_is_guessed(written):
    with pytest.raises(InputError, match="YYYY-MM-DD"):
        parse_date(written)
