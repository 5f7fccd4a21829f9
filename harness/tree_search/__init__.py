"""Tree search: walk a tree store down to the passage that answers a question."""

from .by_model import ModelEvaluator, ModelNavigator
from .by_score import ScoreEvaluator, ScoreNavigator
from .search import TreeSearch
from .values import Answer, Candidate, Fork

__all__ = [
    "Answer",
    "Candidate",
    "Fork",
    "ModelEvaluator",
    "ModelNavigator",
    "ScoreEvaluator",
    "ScoreNavigator",
    "TreeSearch",
]
