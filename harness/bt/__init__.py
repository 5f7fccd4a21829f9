"""Event-driven behaviour trees that run as duplexes: nodes, budgets, validation and the tick loop.
Trees for a particular job, such as the agent loop or tree search, live outside this folder.
"""

from .budget import Budget, Spent
from .composites import Parallel, Selector, Sequence
from .decorators import Guard, Inverter, Repeat, Retry, Timeout
from .leaves import Action, CallModel, CallTool, Condition
from .node import Node
from .run import Run
from .tree import BehaviourTree, Outcome, Subtree

__all__ = [
    "Action",
    "BehaviourTree",
    "Budget",
    "CallModel",
    "CallTool",
    "Condition",
    "Guard",
    "Inverter",
    "Node",
    "Outcome",
    "Parallel",
    "Repeat",
    "Retry",
    "Run",
    "Selector",
    "Sequence",
    "Spent",
    "Subtree",
    "Timeout",
]
