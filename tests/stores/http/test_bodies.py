import pytest

from frameweave.stores.http.bodies import read_up_to


@pytest.mark.parametrize(
    ("limit", "body", "more", "unread"),
    [
        (7, b"abcdef", False, 0),
        (6, b"abcdef", False, 0),
        (5, b"abcde", True, 0),
        (1, b"a", True, 2),
    ],
)
async def test_a_body_is_read_no_further_than_its_limit(limit, body, more, unread):
    pieces = [b"ab", b"cd", b"ef"]

    async def arriving():
        while pieces:
            yield pieces.pop(0)

    chunks = arriving()
    assert await read_up_to(chunks, limit) == (body, more)
    assert len(pieces) == unread
    assert await anext(chunks, "closed") == "closed"
