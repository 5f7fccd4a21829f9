"""Topology scans: what a graph is made of, what it is doing, and why it has stopped."""

from .model import EdgeInfo, Finding, NodeInfo, Topology

__all__ = ["EdgeInfo", "Finding", "NodeInfo", "Topology"]
