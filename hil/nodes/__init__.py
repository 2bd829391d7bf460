"""Judges each node of a model on its own: the board's result against the plain kernel's, from the same inputs."""

from hil.nodes.comparison import NodeComparison
from hil.nodes.report import NodeReport, NodeResult, UncomparedNode, describe_node

__all__ = ["NodeComparison", "NodeReport", "NodeResult", "UncomparedNode", "describe_node"]
