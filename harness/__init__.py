"""Behaviour trees, model adapters, tree search, the agent loop and cited research."""

from . import bt
from .bt import BehaviourTree, Budget
from .structured import ask_json
from .tree_search import (
    Answer,
    ModelEvaluator,
    ModelNavigator,
    ScoreEvaluator,
    ScoreNavigator,
    TreeSearch,
)

__all__ = [
    "Answer",
    "BehaviourTree",
    "Budget",
    "ModelEvaluator",
    "ModelNavigator",
    "ScoreEvaluator",
    "ScoreNavigator",
    "TreeSearch",
    "ask_json",
    "bt",
]
