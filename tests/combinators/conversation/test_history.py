import random

import pytest

from frameweave import History, Media, Message, Step, ToolCall
from frameweave.frames import InputError


def history_of(roles, limit):
    """Each letter is a message: system, developer, user, assistant, or a call and its result."""
    history = History(limit=limit)
    for n, letter in enumerate(roles):
        role = {"s": "system", "d": "developer", "u": "user"}.get(letter, "assistant")
        calls = (ToolCall("t", call_id=str(n)),) if letter == "c" else ()
        history.apply(Step("", Message(role, f"{letter}{n}", tool_calls=calls)))
    return history


@pytest.mark.parametrize(
    ("roles", "limit", "kept"),
    [
        ("uauau", 4, "u2 a3 u4"),
        ("sucauau", 7, "s0 u4 a5 u6"),
        ("duauau", 4, "d0 u3 a4 u5"),
        ("uddd", 2, "d2 d3"),
        ("aua", 3, "a0 u1 a2"),
        ("uaucccc", 5, "u2 c5 c6"),
        ("ucc", 1, "u0 c2"),
        ("aaa", 2, "a1 a2"),
        ("usss", 2, "s2 s3"),
    ],
)
def test_trimming_cuts_at_a_users_message(roles, limit, kept):
    messages = history_of(roles, limit).messages
    assert " ".join(m.content for m in messages if m.role != "tool") == kept


def test_a_trimmed_history_is_bounded_and_opens_with_the_user():
    rng = random.Random(1)
    for _ in range(300):
        roles, limit = "su" + "".join(rng.choices("uac", k=rng.randint(0, 30))), rng.randint(4, 12)
        messages = history_of(roles, limit).messages
        assert len(messages) <= limit
        assert [message.role for message in messages[:2]] == ["system", "user"]
        assert sum(len(m.tool_calls) for m in messages) == sum(m.role == "tool" for m in messages)
        assert any(m.content.endswith(str(len(roles) - 1)) for m in messages[-2:])


def test_media_survive_both_conversions():
    media = (
        Media("image/png", b"\x89PNG"),
        Media("image/*", url="https://example.com/a"),
        Media("application/pdf", b"%PDF"),
    )
    history, copy = History([Message("user", "See.", media=media)]), History()
    for frame in History.from_chat(history.to_chat()).to_frames():
        copy.apply(frame)
    [message] = copy.messages
    assert message.content == "See."
    assert [(m.mime_type, m.data, m.url) for m in message.media] == [
        (m.mime_type, m.data, m.url) for m in media
    ]


@pytest.mark.parametrize(
    "part",
    [
        {"type": "input_audio", "input_audio": {}},
        {"type": "file", "file": {"file_id": "f"}},
        {"type": "file", "file": {"file_data": "JVBERg=="}},
        {"type": "image_url", "image_url": {"url": "data:image/png;base64,***"}},
    ],
)
def test_a_part_that_cannot_be_read_is_not_dropped(part):
    with pytest.raises(InputError):
        History.from_chat([{"role": "user", "content": [part]}])
