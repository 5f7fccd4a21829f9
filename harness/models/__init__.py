"""Chat models as duplexes, and the helpers that build their requests and read their replies.

A vendor's SDK is imported only when its adapter is made.
"""

from .anthropic import AnthropicModel
from .base import FunctionModel, Model
from .calls import model_calls
from .naming import load_model
from .openai import OpenAIModel

__all__ = ["AnthropicModel", "FunctionModel", "Model", "OpenAIModel", "load_model", "model_calls"]
