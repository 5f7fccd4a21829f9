"""Topology scans: what a graph is made of, what it is doing, and why it has stopped."""

from .model import Topology
from .render.records import EdgeInfo, Finding, NodeInfo

__all__ = ["EdgeInfo", "Finding", "NodeInfo", "Topology"]
