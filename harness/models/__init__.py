"""Chat models as duplexes."""

from .base import FunctionModel, Model

__all__ = ["FunctionModel", "Model"]
