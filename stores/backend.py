"""The documented import path of the protocols that a store backend implements.

It also gives what their methods take and return, and the helpers that their docstrings name.
"""

# ruff: noqa: F403
from .backends.protocol import *
from .backends.rows import *
from .backends.where import *
from .model.vectors import *
