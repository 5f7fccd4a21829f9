"""A voice pipeline with barge-in: the user speaks over an answer, and the next starts at once.

The model and the voice are stand-ins that take a little time. Both are much faster than playback,
so when the user speaks, every stage and buffer holds a part of the old answer.
"""

import anyio

from frameweave import Frame, Text, buffer, channel, map_async, source, stage

ANSWERS = {
    "Tell me a story.": "Once there was a fox. It lived in a wood. " * 20,
    "Stop. What time is it?": "It is noon.",
}


class Audio(Frame, frozen=True):
    word: str
    samples: bytes


async def answer(question: Text) -> list[Text]:
    await anyio.sleep(0.01)
    return [Text(word) for word in ANSWERS[question.text].split()]


class Sentences:
    """Gathers each caller's words into sentences."""

    def __init__(self) -> None:
        self.words: dict[str | None, list[str]] = {}

    def __call__(self, word: Text) -> Text | None:
        self.words.setdefault(word.stream_id, []).append(word.text)
        return Text(" ".join(self.words.pop(word.stream_id))) if word.text.endswith(".") else None

    def reset(self, stream_id: str | None) -> None:
        self.words.pop(stream_id, None)


async def speak(sentence: Text) -> list[Audio]:
    await anyio.sleep(0.01)
    return [Audio(word, bytes(640)) for word in sentence.text.split()]


async def main() -> None:
    microphone, questions = channel[Text]()
    flow = (
        source(questions)
        | map_async(answer)
        | stage(Sentences)
        | map_async(speak)
        | buffer(max_bytes=16_000)
    )
    async with flow.stream() as speaker:
        await microphone.send(Text("Tell me a story.", stream_id="call-1"))
        played = 0
        async for audio in speaker:
            print(audio.word, end=" ")
            await anyio.sleep(0.02)
            played += 1
            if played == 7:
                print("...")
                speaker.interrupt("call-1")
                await microphone.send(Text("Stop. What time is it?", stream_id="call-1"))
                microphone.close()
    print()


anyio.run(main)
