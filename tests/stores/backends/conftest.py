import shutil
from pathlib import Path

import pytest

from .postgres.server import postgres_server, postgres_url, run_sql

__all__ = ["postgres_server", "postgres_url"]

SQLITE_FIXTURE = Path(__file__).parents[2] / "fixtures" / "index-1.db"


@pytest.fixture
def old_file(tmp_path):
    return str(shutil.copyfile(SQLITE_FIXTURE, tmp_path / "index.db"))


@pytest.fixture
def old_database(postgres_url):
    run_sql(postgres_url, SQLITE_FIXTURE.with_suffix(".sql").read_text("utf-8"))
    return postgres_url


@pytest.fixture(params=["old_file", "old_database"])
def old(request):
    """The address of a store in format 1, on each database."""
    return request.getfixturevalue(request.param)
