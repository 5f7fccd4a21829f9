"""Tree search: walk a tree store down to the passage that answers a question.
The walk, navigators and evaluators belong here. Storing and ranking trees is for `stores`.
"""

from .by_model import ModelEvaluator, ModelNavigator
from .by_score import ScoreEvaluator, ScoreNavigator
from .search import TreeSearch
from .values import Alternative, Answer, Candidate, Fork, Statement

__all__ = [
    "Alternative",
    "Answer",
    "Candidate",
    "Fork",
    "ModelEvaluator",
    "ModelNavigator",
    "ScoreEvaluator",
    "ScoreNavigator",
    "Statement",
    "TreeSearch",
]
