import json

import pytest

from frameweave import End, Start, Text, last_turns, source
from frameweave.frames import Media, Message, ToolCall
from frameweave.frames.media import MAX_MEDIA_BYTES
from frameweave.harness import model_calls
from frameweave.harness.models import media as fitting

from .contracts import strict
from .replies import refusal
from .server import HI, ask

JPEG, PDF = Media("image/jpg", b"\xff\xd8\xff"), Media("application/pdf", b"%PDF")
LINK = Media("image/png", url="https://example.com/a.png")
SOUND = Media("audio/wav", b"RIFF")
PARTS = {
    "chat": [
        {"type": "text", "text": "See."},
        {"type": "image_url", "image_url": {"url": "data:image/jpeg;base64,/9j/"}},
        {"type": "image_url", "image_url": {"url": LINK.url}},
        {
            "type": "file",
            "file": {
                "filename": "document.pdf",
                "file_data": "data:application/pdf;base64,JVBERg==",
            },
        },
    ],
    "responses": [
        {"type": "input_text", "text": "See."},
        {"type": "input_image", "image_url": "data:image/jpeg;base64,/9j/", "detail": "auto"},
        {"type": "input_image", "image_url": LINK.url, "detail": "auto"},
        {
            "type": "input_file",
            "filename": "document.pdf",
            "file_data": "data:application/pdf;base64,JVBERg==",
        },
    ],
    "messages": [
        {"type": "text", "text": "See."},
        {"type": "image", "source": {"type": "base64", "media_type": "image/jpeg", "data": "/9j/"}},
        {"type": "image", "source": {"type": "url", "url": LINK.url}},
        {
            "type": "document",
            "source": {"type": "base64", "media_type": "application/pdf", "data": "JVBERg=="},
        },
    ],
}


@pytest.fixture(params=PARTS)
def api(request, server):
    strict(server)
    return request.param


def step(*results):
    """One step, with a call for each tuple of media."""
    calls = tuple(ToolCall("look") for _ in results)
    answers = (
        Message("tool", "See.", call_id=call.call_id, media=media)
        for call, media in zip(calls, results, strict=True)
    )
    return [Message("assistant", tool_calls=calls), *answers]


def sent(server):
    return server.bodies[-1].get("messages") or server.bodies[-1]["input"]


async def test_images_and_pdfs_in_a_message(server, model_for, api):
    (await ask(model_for(api), [Message("user", "See.", media=(JPEG, LINK, PDF))])).unwrap()
    assert sent(server)[0]["content"] == PARTS[api]


async def test_images_and_pdfs_in_a_tools_result(server, model_for, api):
    (await ask(model_for(api), [*HI, *step((JPEG, LINK, PDF), ())])).unwrap()
    if api == "chat":
        assert [message["role"] for message in sent(server)[2:]] == ["tool", "tool", "user"]
        assert sent(server)[-1]["content"][1:] == PARTS[api][1:]
    elif api == "responses":
        assert sent(server)[-2]["output"] == PARTS[api]
    else:
        assert sent(server)[-1]["content"][0]["content"] == PARTS[api]


async def test_a_pdf_by_its_address(server, model_for, api):
    link = Media("application/pdf", url="https://example.com/a.pdf")
    result = await ask(model_for(api), [Message("user", media=(link,))])
    if api == "chat":
        assert "only as data" in result.error.message
    else:
        assert result.unwrap().content == "ok"
        assert link.url in str(sent(server))


@pytest.mark.parametrize(
    ("messages", "words"),
    [
        ([Message("user", media=(SOUND,))], "audio/wav, 4 bytes: models take only"),
        ([Message("user", media=(Media("image/png", b""),))], "empty"),
        ([Message("user", media=(Media("image/png", url="a.png"),))], "only http"),
        ([Message("user", media=(Media("image/png", bytes(MAX_MEDIA_BYTES + 1)),))], "may hold"),
        ([Message("system", "S", media=(JPEG,)), *HI], "only text"),
        ([Message("user", media=(b"raw",))], "media must be like"),
    ],
)
async def test_what_no_model_takes_is_refused_before_it_is_sent(server, model_for, messages, words):
    error = (await ask(model_for("chat"), messages)).error
    assert (error.code, server.bodies) == ("invalid_arguments", [])
    assert words in error.message


async def test_in_a_result_or_an_older_message_it_is_a_placeholder(server, model_for, api):
    messages = [Message("user", media=(SOUND,)), *HI, *step((SOUND,))]
    (await ask(model_for(api), messages)).unwrap()
    body = json.dumps(server.bodies[0])
    assert body.count("[audio/wav, 4 bytes is not shown") == 2
    assert "UklGRg" not in body


async def test_past_the_limit_the_question_and_the_newest_keep_theirs(
    server, model_for, monkeypatch
):
    monkeypatch.setattr(fitting, "MAX_MEDIA_BYTES", 6)
    strict(server)
    one, two, three = (Media("image/png", data) for data in (b"111", b"222", b"333"))
    messages = [Message("user", media=(one,)), *step((two,)), *step((three,))]
    (await ask(model_for("messages"), messages)).unwrap()
    body = json.dumps(server.bodies[0])
    assert [data in body for data in ("MTEx", "MjIy", "MzMz")] == [True, False, True]


async def test_a_model_without_vision_says_so_and_the_conversation_goes_on(server, model_for, api):
    blind = refusal("image input is not supported", 500)
    strict(server, lambda body: "/9j/" in json.dumps(body) and blind)
    model, question = model_for(api), Message("user", "See.", media=(JPEG,))
    error = (await ask(model, [question])).error
    assert (error.code, error.retryable) == ("invalid_arguments", False)
    assert "cannot take image/jpeg, 3 bytes" in error.message
    assert (await ask(model, [question, *HI])).unwrap().content == "ok"


async def test_media_frames_join_their_own_turns_question():
    turns = [Start(), Text("One", "user"), End(), Start(), JPEG, Text("Two", "user"), End(), PDF]
    _, second, alone = await (source(turns) | last_turns(2) | model_calls()).collect()
    assert second.messages == (Message("user", "One"), Message("user", "Two", media=(JPEG,)))
    assert alone.messages == (Message("user", media=(PDF,)),)
