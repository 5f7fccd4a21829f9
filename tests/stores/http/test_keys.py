import pytest

from frameweave.frames import UsageError
from frameweave.stores.http.keys import check_header, redact


@pytest.mark.parametrize(
    ("secret", "text", "shown"),
    [
        ("long.key+1", "xlong.key+1x longXkey1", "x[key]x longXkey1"),
        ("Bearer long-key", "bad long-key", "bad [key]"),
        ("a", "a bad request", "[key] bad request"),
        ("", "no key", "no key"),
    ],
)
def test_secrets_are_hidden_and_other_words_stay(secret, text, shown):
    assert redact(text, secret) == shown


@pytest.mark.parametrize("key", ["secret\nmore", "“secret”", b"secret"])
def test_a_key_that_cannot_be_sent_is_refused_without_being_quoted(key):
    with pytest.raises(UsageError, match=r"^the key must be one line of ASCII text$"):
        check_header("the key", key)
