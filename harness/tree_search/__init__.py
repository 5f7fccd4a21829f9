"""Tree search: walk a store's folders and headings down to the passage that answers a question.

`TreeSearch` does the walk. A navigator chooses each step and an evaluator judges the passage at
the end, either by the store's scores or with a model.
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
