"""How a process without write permission follows an index that its owner changes.

SQLite's locks live in a file beside the index, which exists only while a writer has it open, and
which such a process cannot make. So at other times it reads without locks, and checks afterwards
that the file has not changed.
"""

import os
from pathlib import Path
from typing import NamedTuple


class Edition(NamedTuple):
    """The file at one time. A connection, and anything cached, is good for one edition.

    `stamp` changes with each write to the file. It is None while the write-ahead log holds commits:
    then there are locks, and SQLite notices changes by itself.
    """

    path: Path
    inode: int
    stamp: tuple[int, ...] | None

    @property
    def uri(self) -> str:
        """What to connect to."""
        return self.path.as_uri() + ("?mode=ro" if self.stamp is None else "?immutable=1")

    def was_overwritten(self) -> bool:
        """Whether reads of this edition may have seen parts of a later one."""
        return self.stamp is not None and self.stamp != _stamp(self.path.stat())


def current_edition(path: Path) -> Edition:
    """Look at the file. Raises `OSError` if it is gone."""
    path = path.resolve()
    # In this order, a checkpoint that is under way shows either in the log or in a later stamp.
    status = path.stat()
    return Edition(path, status.st_ino, None if log_size(path) else _stamp(status))


def log_size(path: Path) -> int:
    """Return the size of the write-ahead log beside a resolved path, or 0 if there is none."""
    try:
        return os.stat(f"{path}-wal").st_size
    except FileNotFoundError:
        return 0


def _stamp(status: os.stat_result) -> tuple[int, ...]:
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
