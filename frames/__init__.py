"""Frame types and ids, their wire form, the exception tree and the bounded channel.

This is the lowest layer, and knows nothing of flows or duplexes. Every exception that frameweave
defines derives from `FrameweaveError`, and most also from the built-in that you would expect.
"""

from .base import Batch, Frame, Value, Window, new_id
from .calls import (
    Capabilities,
    Describe,
    Description,
    ErrorInfo,
    Interim,
    Progress,
    Reply,
    Request,
    ToolCall,
    ToolResult,
    ToolSpec,
    Transition,
)
from .channel import Receiver, Sender, channel
from .codec import decode, encode
from .control import Abort, Cancel, Control, Tick, TopologyScan
from .conversation import End, Meta, Param, Start, Text
from .errors import (
    BufferOverflowError,
    CallError,
    ClosedError,
    DecodeError,
    EncodeError,
    FrameweaveError,
    IdleTimeoutError,
    InputError,
    MissingExtraError,
    ProtocolError,
    ReaderGoneError,
    UsageError,
    WrongTypeError,
)
from .media import Media
from .models import Completion, Delta, Message, ModelCall, ModelResult, Step, Usage
from .trees import Citation, Evidence, QueryTerm, TreeNode, TreePage, TreeQuery, TreeResult

__all__ = [
    "Abort",
    "Batch",
    "BufferOverflowError",
    "CallError",
    "Cancel",
    "Capabilities",
    "Citation",
    "ClosedError",
    "Completion",
    "Control",
    "DecodeError",
    "Delta",
    "Describe",
    "Description",
    "EncodeError",
    "End",
    "ErrorInfo",
    "Evidence",
    "Frame",
    "FrameweaveError",
    "IdleTimeoutError",
    "InputError",
    "Interim",
    "Media",
    "Message",
    "Meta",
    "MissingExtraError",
    "ModelCall",
    "ModelResult",
    "Param",
    "Progress",
    "ProtocolError",
    "QueryTerm",
    "ReaderGoneError",
    "Receiver",
    "Reply",
    "Request",
    "Sender",
    "Start",
    "Step",
    "Text",
    "Tick",
    "ToolCall",
    "ToolResult",
    "ToolSpec",
    "TopologyScan",
    "Transition",
    "TreeNode",
    "TreePage",
    "TreeQuery",
    "TreeResult",
    "Usage",
    "UsageError",
    "Value",
    "Window",
    "WrongTypeError",
    "channel",
    "decode",
    "encode",
    "new_id",
]
