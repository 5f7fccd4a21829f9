"""From a Python type to its JSON Schema and its parser, for arguments and for models' answers.

`Shape` is the one way in. msgspec checks the types that it can, and pydantic, which is imported
only then, checks the rest.
"""

from .shape import Shape

__all__ = ["Shape"]
