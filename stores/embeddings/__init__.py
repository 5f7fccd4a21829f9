"""Embedders: a local ONNX model, an OpenAI-compatible endpoint, or any function.

Each fits the `Embedder` protocol, and imports its optional packages only when it is made.
"""

from .endpoint import OpenAIEmbedder
from .function import FunctionEmbedder
from .local import OnnxEmbedder
from .naming import load_embedder

__all__ = ["FunctionEmbedder", "OnnxEmbedder", "OpenAIEmbedder", "load_embedder"]
