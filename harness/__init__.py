"""Behaviour trees, model adapters, tree search, the agent loop and cited research."""

from . import bt
from .bt import BehaviourTree, Budget
from .structured import ask_json

__all__ = ["BehaviourTree", "Budget", "ask_json", "bt"]
