"""Durable conversations: an agent's turns, journalled in a store.

Users hold `conversations` and `chat`. `view` reads one conversation, and `control` decides what a
request does to it. `runner` runs the turns whose `lease` this process has, and `replay` answers the
agent from their `entries`, which `reader` loads.
"""

from .chat import Chat
from .conversations import Conversations
from .values import ChatInfo, Turn, TurnEnded, TurnStarted, Withdrawn

__all__ = ["Chat", "ChatInfo", "Conversations", "Turn", "TurnEnded", "TurnStarted", "Withdrawn"]
