import datetime
from dataclasses import dataclass

import msgspec
import pytest

from frameweave import Media, ToolCall, ToolResult, decode, encode
from frameweave.frames.media import MAX_MEDIA_BYTES
from frameweave.harness import Agent
from frameweave.testing import ScriptedModel
from frameweave.tools import result_content

CHART = Media("image/png", b"\x89PNG")
LABEL = "[image/png, 4 bytes]"


@dataclass
class Report:
    charts: list[Media]


@pytest.mark.parametrize(
    ("value", "text", "media"),
    [
        (CHART, LABEL, (CHART,)),
        (["Sales", CHART], f'["Sales","{LABEL}"]', (CHART,)),
        (Report([CHART]), f'{{"charts":["{LABEL}"]}}', (CHART,)),
        (b"\x00\x01", "[binary data, 2 bytes]", ()),
        ({"file": bytearray(3)}, '{"file":"[binary data, 3 bytes]"}', ()),
        ({"type": "MEDIA", "title": "News"}, '{"type":"MEDIA","title":"News"}', ()),
        (datetime.date(2026, 1, 2), '"2026-01-02"', ()),
        ([msgspec.Raw(b'{"a":1}')], '[{"a":1}]', ()),
    ],
)
def test_binary_content_is_labelled_wherever_it_is(value, text, media):
    assert result_content(ToolResult("c", value)) == (text, media)


@pytest.mark.parametrize("format", ["json", "msgpack"])
def test_media_is_found_after_crossing_a_wire(format):
    result = decode(encode(ToolResult("c", [CHART]), format=format), format=format)
    assert result_content(result) == (f'["{LABEL}"]', (CHART,))


def test_shown_stands_in_for_the_value():
    result = ToolResult("c", {"hidden": 1}, shown=("Sales", CHART))
    assert result_content(result) == (f"Sales\n{LABEL}", (CHART,))


def test_media_past_the_limit_is_left_out():
    text, media = result_content(ToolResult("c", Media("image/png", bytes(MAX_MEDIA_BYTES + 1))))
    assert "left out" in text
    assert not media


@pytest.mark.anyio
async def test_an_agent_hands_a_tools_media_to_its_model():
    model = ScriptedModel([ToolCall("chart"), "Up."])
    await Agent(model, {"chart": lambda: CHART}).run("How are sales?")
    seen = model.calls[1].messages[-1]
    assert (seen.content, seen.media) == (LABEL, (CHART,))
