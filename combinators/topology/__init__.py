"""Topology scans: what a graph is made of, what it is doing, and why it has stopped.

Code here only reads the engine's state. Ways to trigger a scan belong in `monitoring`.
"""

from .model import Topology
from .render.records import CallInfo, EdgeInfo, Finding, NodeInfo

__all__ = ["CallInfo", "EdgeInfo", "Finding", "NodeInfo", "Topology"]
