"""The agent: a stock behaviour tree that runs a model and its tools until it answers.

`agent` has the public class, `turn` its loop, and `tool_calls` what happens to each requested call.
"""

from .agent import Agent
from .trimming import fit_tokens

__all__ = ["Agent", "fit_tokens"]
