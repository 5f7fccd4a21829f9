"""Helpers for testing flows, stages and duplexes."""

from .scripted_model import ScriptedModel

__all__ = [
    "ScriptedModel",
]
