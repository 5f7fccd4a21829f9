"""The layer that drives models and tools: the agent loop, behaviour trees and model adapters,
and the two workflows built on them, tree search and cited research.
"""

from . import bt
from .agent import Agent
from .bt import BehaviourTree, Budget
from .models import AnthropicModel, FunctionModel, Model, OpenAIModel, load_model, model_calls
from .models.structured import ask_json
from .tree_search import (
    Answer,
    ModelEvaluator,
    ModelNavigator,
    ScoreEvaluator,
    ScoreNavigator,
    TreeSearch,
)

__all__ = [
    "Agent",
    "Answer",
    "AnthropicModel",
    "BehaviourTree",
    "Budget",
    "FunctionModel",
    "Model",
    "ModelEvaluator",
    "ModelNavigator",
    "OpenAIModel",
    "ScoreEvaluator",
    "ScoreNavigator",
    "TreeSearch",
    "ask_json",
    "bt",
    "load_model",
    "model_calls",
]
