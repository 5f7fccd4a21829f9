"""Small parts that the tests build trees from."""

from dataclasses import dataclass, field

import anyio

from frameweave.combinators import Duplex
from frameweave.frames import Completion, Delta, ModelCall, Reply, Usage
from frameweave.harness import bt


@dataclass
class Board:
    log: list = field(default_factory=list)
    open: bool = True
    value: object = None


class Job(bt.Action):
    """An action that runs until the test lets it finish, and whose clean-up has to wait."""

    def __init__(self, name, result=True):
        super().__init__(self.work, name=name)
        self.result = result
        self.began, self.finish = anyio.Event(), anyio.Event()

    async def work(self, board):
        board.log.append(f"{self.name} starts")
        self.began.set()
        try:
            await self.finish.wait()
        except anyio.get_cancelled_exc_class():
            board.log.append(f"{self.name} is cancelled")
            for _ in range(3):
                await anyio.lowlevel.checkpoint()
            board.log.append(f"{self.name} has cleaned up")
            raise
        return self.result


def note(text, result=True):
    def write(board):
        board.log.append(text)
        return result

    return bt.Action(write, name=text)


class Replies(Duplex):
    """A model that gives these replies in turn, and then the last for ever. Each costs 10."""

    accepts = (ModelCall,)
    error_code = "model_error"

    def __init__(self, *replies):
        super().__init__(name="model")
        self.replies = replies
        self.requests = []

    async def handle(self, request, call):
        reply = self.replies[min(len(self.requests), len(self.replies) - 1)]
        self.requests.append(request)
        if isinstance(reply, Exception):
            raise reply
        await call.emit(Delta(request.call_id, reply))
        return Completion(reply, usage=Usage(7, 3))


async def until_reply(conn):
    frames = []
    async for frame in conn:
        frames.append(frame)
        if isinstance(frame, Reply):
            return frames
    raise AssertionError(f"no reply came: {frames}")
