"""Japanese stop words and loanwords. They are joined to other words, so their script tells them."""

import re
import unicodedata

_HIRAGANA = re.compile("[\u3041-\u309f]+")
_PARTICLE = "から|まで|より|について|として|には|では|とは|[のはがをにでともへや]"
_FUNCTION = f"""{_PARTICLE}|です|でした|でしょう|ます|ました|ません|ください|する|すれば|した|して
    |したい|され|でき|ある|あり|いる|なる|なり|ない|いい|よい|こと|もの|ため|これ|それ|この|その
    |どう|どの|どこ|どれ|どんな|どちら|いつ|だれ|なぜ|なに|なん|いくら|いくつ|よう|くらい|ぐらい
    |やって|[かしたてだいなるれねよば]"""
_LEADING = re.compile(f"(?!です|でし|でき)(?:{_PARTICLE})")
_ONLY_FUNCTION = re.compile(rf"(?:{_FUNCTION})", re.VERBOSE)
_LONGEST_FUNCTION = 4
_PLEASE_TELL = re.compile("教えて|知りたい")
_KATAKANA = re.compile("[\u30a1-\u30fa\u30fc]{3,}")
SHORTEST_PART = 4
"""Three katakana are often shared by chance, as ポート is by パスポート and サポート."""


def loanwords(query: str) -> list[str]:
    """Return the distinct katakana words that are longer than one pair of characters."""
    return list(dict.fromkeys(_KATAKANA.findall(unicodedata.normalize("NFKC", query))))


def share_held(loanword: str, text: str) -> float:
    """Return how much of a loanword, which may be a compound, the text has: from 0 to 1."""
    # A long vowel at the end may be left out, as in サーバ.
    word, text = loanword.removesuffix("\u30fc"), unicodedata.normalize("NFKC", text)
    size = min(SHORTEST_PART, len(word))
    starts = (at for at in range(len(word) - size + 1) if word[at : at + size] in text)
    return len({at + step for at in starts for step in range(size)}) / len(word)


def without_function_words(query: str) -> str:
    """Replace particles, verb endings and question words with spaces. Other text is unchanged."""
    if not _HIRAGANA.search(query):
        return query
    return _HIRAGANA.sub(_content, _PLEASE_TELL.sub(" ", query)).replace("何", " ")


def _content(run: re.Match[str]) -> str:
    """The word in a run of hiragana, such as りんご in のりんごは, between spaces."""
    text = run[0]
    if run.string[run.start() - 1 : run.start()].isalnum():
        # Straight after a word stands either a particle or that word's own ending.
        if not (particle := _LEADING.match(text)):
            return " "
        text = text[particle.end() :]
    # The shortest start that leaves only function words.
    starts = {len(text)}
    for start in reversed(range(len(text))):
        ends = starts.intersection(range(start + 1, start + _LONGEST_FUNCTION + 1))
        if any(_ONLY_FUNCTION.fullmatch(text, start, end) for end in ends):
            starts.add(start)
    end = min((start for start in starts if start != 1), default=0)
    return f" {text[:end]} "
