"""Text, structured content and media, on their way to and from MCP."""

import pytest

pytest.importorskip("mcp")

from mcp import Client
from mcp.types import CallToolResult

from frameweave.combinators import Call
from frameweave.frames import Media, ToolCall, ToolResult
from frameweave.frames.media import MAX_MEDIA_BYTES
from frameweave.harness import Agent
from frameweave.testing import ScriptedModel
from frameweave.tools import ToolRouter, result_content, tool
from frameweave.tools.mcp import McpTools, mcp_server, serve_http
from frameweave.tools.mcp.results import from_mcp, to_mcp

PNG, PDF = Media("image/png", b"png"), Media("application/pdf", b"pdf")
IMAGE = {"type": "image", "data": "cG5n", "mimeType": "image/png"}
LABEL = "[image/png, 3 bytes]"


def received(*blocks, structured=None):
    content = [{"type": "text", "text": b} if isinstance(b, str) else b for b in blocks]
    return from_mcp(CallToolResult(content=content, structured_content=structured), "c")


def resource(**contents):
    return {"type": "resource", "resource": {"uri": "file:///a", **contents}}


@pytest.mark.parametrize(
    ("blocks", "structured", "text"),
    [
        (["Paid."], {}, "Paid."),
        (["Paid."], {"id": 7}, 'Paid.\n{"id":7}'),
        (['{ "id": 7 }'], {"id": 7}, '{"id":7}'),
        (["Paid.", '{"id": 7}'], {"id": 7}, 'Paid.\n{"id": 7}'),
        (["a", "2"], {"result": ["a", 2]}, '["a",2]'),
        (["hello"], {"result": "hello"}, "hello"),
        ([], {"id": 7}, '{"id":7}'),
        ([IMAGE, "Saved."], None, f"{LABEL}\nSaved."),
        (
            [IMAGE],
            {"content": [{"data": "cG5n"}]},
            LABEL + '\n{"content":[{"data":"[binary data]"}]}',
        ),
        ([IMAGE, '{"data": "cG5n"}'], {"data": "cG5n"}, LABEL + '\n{"data": "[binary data]"}'),
        ([IMAGE | {"data": "c"}, "Saved."], None, "[image content that could not be read]\nSaved."),
        (["a\nb"], {"content": "a\nb"}, "a\nb"),
        ([IMAGE], {"content": [IMAGE]}, LABEL),
        ([resource(blob="JVBERi0x")], None, "[application/pdf, 6 bytes]"),
        ([resource(blob="cG5n", mimeType="text/plain")], None, "png"),
        ([resource(blob="/w==", mimeType="text/plain")], None, "[text/plain, 1 bytes]"),
        ([resource(text="Notes")], None, "[file:///a]\nNotes"),
        ([resource(blob="cG5n")], None, "[application/octet-stream, 3 bytes]"),
        (
            [{"type": "resource_link", "uri": "db://7", "name": "row"}],
            None,
            "[link to db://7: row]",
        ),
    ],
)
def test_a_model_sees_everything_once_and_no_base64(blocks, structured, text):
    assert result_content(received(*blocks, structured=structured))[0] == text


def test_the_value_is_not_changed_by_what_is_shown():
    assert received("Paid.", IMAGE, structured={"id": 7}).value == {"id": 7}
    assert received(IMAGE, "Saved.").value == [IMAGE, {"type": "text", "text": "Saved."}]


async def test_media_reaches_the_official_client_as_content_blocks():
    @tool(read_only=True)
    def report():
        sound, link = (
            Media("audio/wav", b"wav"),
            Media("image/png", url="https://example.com/a.png"),
        )
        return {"title": "Q1", "files": [PNG, PDF, sound, link]}

    async with Client(mcp_server(ToolRouter([report]))) as client:
        (listed,) = (await client.list_tools()).tools
        result = await client.call_tool("report")
    assert (listed.annotations.read_only_hint, listed.annotations.idempotent_hint) == (True, True)
    text, image, pdf, sound, link = result.content
    assert (image.data, pdf.resource.blob, sound.type) == ("cG5n", "cGRm", "audio")
    assert link.uri == "https://example.com/a.png"
    assert result.structured_content["files"][0] == LABEL
    assert "cG5n" not in text.text


def test_a_mounted_result_is_served_on_with_its_text_and_media():
    served = to_mcp(received(IMAGE, "Saved."))
    assert (served.content[1].data, served.structured_content) == ("cG5n", None)
    assert result_content(from_mcp(served, "c"))[0] == f"Saved.\n{LABEL}"
    served = to_mcp(received("Paid.", structured={"id": 7}))
    assert ("Paid." in served.content[0].text, served.structured_content) == (True, {"id": 7})


def test_media_past_the_limit_is_left_out_and_named():
    huge = Media("image/png", bytes(MAX_MEDIA_BYTES + 1))
    for value in (huge, [huge]):
        served = to_mcp(ToolResult("c", value))
        assert ["left out" in block.text for block in served.content] == [True]
        assert len(str(served.structured_content)) < 200


async def test_a_large_image_crosses_http_to_an_agents_model():
    picture = Media("image/png", bytes(3_000_000))

    async def draw(call: Call):
        await call.progress()  # So that the reply is a stream of events, which have a size limit.
        return picture

    model = ScriptedModel([ToolCall("draw"), "done"])
    async with serve_http(ToolRouter([draw])) as url:
        await Agent(model, [McpTools(url)]).run("Draw.")
    seen = model.calls[1].messages[-1]
    assert seen.content == "[image/png, 3,000,000 bytes]"
    assert [media.data for media in seen.media] == [picture.data]
