import pytest

from frameweave import Batch, Frame, Media, Message, ModelCall, ToolResult, decode, encode, frames

PNG = b"\x89PNG\r\n\x1a\n"


def test_the_type_and_the_data_are_normalised():
    media = Media("Image/PNG; q=1", bytearray(PNG))
    assert (media.mime_type, type(media.data)) == ("image/png", bytes)
    inline = Media("image/png", url="data:image/png;base64,iVBORw0K\nGgo=")
    assert (inline.data, inline.url) == (PNG, None)
    assert Media("text/plain", url="data:,a%20b").data == b"a b"


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (("image/png",), "either"),
        (("image/png", PNG, "https://example.com"), "either"),
        (("png", PNG), "like 'image/png'"),
        (("image/png", "iVBORw0KGgo="), "must be bytes"),
        (("image/png", None, "data:image/png;base64,***"), "base64"),
    ],
)
def test_what_cannot_be_media_is_refused(arguments, words):
    with pytest.raises(frames.FrameweaveError, match=words):
        Media(*arguments)


def test_a_log_line_does_not_hold_the_content():
    assert repr(Media("image/png", PNG * 1000)) == "Media(image/png, 8,000 bytes)"


def test_a_hosts_own_class_keeps_a_tag_that_we_took_later():
    class Clip(Frame, frozen=True, tag="MEDIA"):
        seconds: int

    call = ModelCall((Message("user", media=(Media("image/png", PNG),)),))
    batch = Batch((Clip(3), call))
    assert decode(encode(batch), types=[Clip]) == batch


def test_frames_from_before_media_still_decode():
    result = b'{"type":"TOOL_RESULT","call_id":"c","value":1,"error":null,"id":"i"}'
    assert decode(result) == ToolResult("c", 1, id="i")
    assert b"media" not in encode(ModelCall((Message("user", "Hi"),)))
