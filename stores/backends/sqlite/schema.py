"""Makes the tables of a new index, and upgrades those of an older one.

The `.sql` files here describe today's format. To change it, edit or add a file, and add a step to
`UPGRADES` that takes an older index to the same tables. A test compares the two results.
"""

import sqlite3
from collections.abc import Callable
from functools import partial
from importlib import resources

from .format_1 import move_terms

APPLICATION_ID = int.from_bytes(b"fwv1")

Step = Callable[[sqlite3.Connection], None]


def _run_script(script: str, connection: sqlite3.Connection) -> None:
    """`executescript` would commit first."""
    statement = ""
    for line in script.splitlines(keepends=True):
        statement += line
        if sqlite3.complete_statement(statement):
            connection.execute(statement)
            statement = ""


def _run_file(name: str, connection: sqlite3.Connection) -> None:
    _run_script(resources.files(__package__).joinpath(name).read_text("utf-8"), connection)


_ADD_ALIASES_AND_KEYWORDS = """
    ALTER TABLE documents ADD COLUMN aliases TEXT NOT NULL DEFAULT '[]';
    ALTER TABLE documents ADD COLUMN keywords TEXT NOT NULL DEFAULT '[]';
"""

UPGRADES: dict[int, list[Step]] = {
    2: [
        partial(_run_script, _ADD_ALIASES_AND_KEYWORDS),
        partial(_run_file, "journal.sql"),
        partial(_run_file, "text.sql"),
        move_terms,
    ],
}
"""The steps that lead to each format from the one before. They must not commit.

A process that may not write searches an older index as it is, so a step that changes what a search
reads has to provide for that process too.
"""

FORMAT_VERSION = max(UPGRADES)
"""After a release, any change to the tables, or to the terms that a text gives, needs a new one."""


def bring_up_to_date(connection: sqlite3.Connection) -> int:
    """Create or upgrade the tables in one transaction, and return the index's format.

    A kill leaves the index as it was. So does an error, once the caller closes the connection.
    """
    connection.execute("BEGIN IMMEDIATE")
    # Read under the lock, since another process may have got here first.
    found: int = connection.execute("PRAGMA user_version").fetchone()[0]
    if found < FORMAT_VERSION:
        for step in _steps_from(found):
            step(connection)
        connection.execute(f"PRAGMA application_id = {APPLICATION_ID}")
        connection.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
    connection.execute("COMMIT")
    return max(found, FORMAT_VERSION)


def _steps_from(found: int) -> list[Step]:
    if found:
        return [step for version, steps in UPGRADES.items() if version > found for step in steps]
    names = sorted(file.name for file in resources.files(__package__).iterdir())
    return [partial(_run_file, name) for name in names if name.endswith(".sql")]
