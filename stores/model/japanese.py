"""Japanese stop words. They are joined to other words, so they are cut out by their script."""

import re

_HIRAGANA = re.compile("[\u3041-\u309f]+")
_PARTICLE = "から|まで|より|について|として|には|では|とは|[のはがをにでともへや]"
_FUNCTION = f"""{_PARTICLE}|です|でした|でしょう|ます|ました|ません|ください|する|すれば|した|して
    |したい|され|でき|ある|あり|いる|なる|なり|ない|いい|よい|こと|もの|ため|これ|それ|この|その
    |どう|どの|どこ|どれ|どんな|どちら|いつ|だれ|なぜ|なに|なん|いくら|いくつ|よう|くらい|ぐらい
    |やって|[かしたてだいなるれねよば]"""
_LEADING = re.compile(f"(?!です|でし|でき)(?:{_PARTICLE})")
_ONLY_FUNCTION = re.compile(rf"(?:{_FUNCTION})", re.VERBOSE)
_LONGEST_FUNCTION = 4


def without_function_words(query: str) -> str:
    """Replace particles, verb endings and question words with spaces. Other text is unchanged."""
    if not _HIRAGANA.search(query):
        return query
    return _HIRAGANA.sub(_content, query).replace("何", " ")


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
