"""Models, agents and durable conversations, and the behaviour trees that they run on.

Start with `Agent`, and give it a model such as `OpenAIModel` or `AnthropicModel`. `Conversations`
keeps an agent's turns in a store. `BehaviourTree` runs control logic of your own, and `TreeSearch`
is one such tree, which finds an answer in indexed documents.
"""

from . import bt
from .agent import Agent, fit_tokens
from .bt import BehaviourTree, Budget
from .conversations import Chat, ChatInfo, Conversations, Turn, TurnEnded, TurnStarted, Withdrawn
from .models import AnthropicModel, FunctionModel, Model, OpenAIModel, load_model, model_calls
from .models.fallback import FallbackModel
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
    "Chat",
    "ChatInfo",
    "Conversations",
    "FallbackModel",
    "FunctionModel",
    "Model",
    "ModelEvaluator",
    "ModelNavigator",
    "OpenAIModel",
    "ScoreEvaluator",
    "ScoreNavigator",
    "TreeSearch",
    "Turn",
    "TurnEnded",
    "TurnStarted",
    "Withdrawn",
    "ask_json",
    "bt",
    "fit_tokens",
    "load_model",
    "model_calls",
]
