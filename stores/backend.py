"""What a database must implement to hold a store.

A `Backend` writes rows, and each `Snapshot` of it evaluates conditions and ranks passages. The
other names are what their methods take and return, and helpers for implementing them.
"""

# ruff: noqa: F403
from .backends.protocol import *
from .backends.rows import *
from .backends.where import *
from .model.vectors import *
