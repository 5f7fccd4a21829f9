import json
from datetime import date
from pathlib import PurePosixPath

import pytest

from frameweave.combinators.conversation.chat_format import to_chat
from frameweave.frames import Message, ToolCall


@pytest.mark.parametrize(
    ("value", "written"),
    [
        (date(2020, 1, 2), "2020-01-02"),
        (PurePosixPath("/a"), "/a"),
        ("caf\udce9", "caf\udce9"),
    ],
    ids=["date", "object", "surrogate"],
)
def test_any_tool_argument_can_be_written(value, written):
    [call] = to_chat(Message("assistant", tool_calls=(ToolCall("f", {"x": value}),)))["tool_calls"]
    assert json.loads(call["function"]["arguments"]) == {"x": written}
