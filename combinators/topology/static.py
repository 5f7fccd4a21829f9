"""Scans of graphs that are not running."""

from time import monotonic

from ..flow import Flow, check_flow
from ..graph import Graph
from .model import Topology
from .snapshot import snapshot


def scan(*flows: Flow) -> Topology:
    """Describe a graph without running it."""
    return snapshot(Graph([check_flow("scan()", flow) for flow in flows]), monotonic)
