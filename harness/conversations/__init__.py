"""Durable conversations: an agent's turns, journalled in a store.

`chat` is what users hold. `runner` runs the turns whose `lease` this process has, and `replay`
answers the agent from their `entries`, which `reader` loads.
"""

from .chat import Chat, Conversations
from .values import ChatInfo, Turn, TurnEnded, TurnStarted, Withdrawn

__all__ = ["Chat", "ChatInfo", "Conversations", "Turn", "TurnEnded", "TurnStarted", "Withdrawn"]
