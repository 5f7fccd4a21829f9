"""Event-driven behaviour trees: the nodes, and the `BehaviourTree` that runs them as a duplex.

Every node takes a `name`, which shows in errors, scans and `Transition` frames. The functions that
you give a node are called with the run's blackboard.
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
