import anyio
import pytest

from frameweave.frames import CallError, Delta, ModelCall, ToolCall, UsageError, WrongTypeError
from frameweave.harness import Agent, FallbackModel, FunctionModel
from frameweave.testing import ScriptedModel
from tests.harness.agent.parts import HI


def failing(name, code="model_error", retryable=False):
    return ScriptedModel(lambda _: CallError(code, "down", retryable), name=name)


async def ask(model):
    frames = []
    async with model.open() as conn:
        reply = await conn.call(ModelCall(HI), on_progress=frames.append)
    return reply, "".join(frame.text for frame in frames if isinstance(frame, Delta))


async def test_it_passes_over_a_model_that_fails_or_hangs(caplog):
    hanging = ScriptedModel(lambda _: anyio.sleep_forever(), timeout=0.01, name="slow")
    reply, text = await ask(FallbackModel(failing("a"), hanging, ScriptedModel(["all is well"])))
    assert reply.value.content == text == "all is well"
    assert "moves on to 'slow', after a: down" in caplog.text


async def test_each_cause_names_its_model_once():
    adapter = ScriptedModel(lambda _: CallError("model_error", "b: overloaded"), name="b")
    reply, _ = await ask(FallbackModel(failing("a"), adapter))
    assert reply.error.message == "every model failed. a: down; b: overloaded"


@pytest.mark.parametrize("kind", ["text", "reasoning"])
async def test_it_stays_with_a_model_that_has_begun(kind):
    async def breaks(request):
        yield Delta("", "half", kind)
        raise CallError("model_error", "cut off")

    spare = ScriptedModel(["whole"])
    reply, text = await ask(FallbackModel(FunctionModel(breaks), spare))
    assert (reply.error.message, text, len(spare.calls)) == ("cut off", "half", 0)


async def test_it_stays_with_an_agent_that_has_run_a_tool():
    spare = ScriptedModel(["whole"])
    agent = Agent(ScriptedModel([ToolCall("pay")]), {"pay": lambda: 0})
    reply, _ = await ask(FallbackModel(agent, spare))
    assert (reply.error.code, len(spare.calls)) == ("model_error", 0)


async def test_the_error_names_every_cause():
    reply, _ = await ask(FallbackModel(failing("a", retryable=True), failing("b", "busy")))
    assert (reply.error.code, reply.error.retryable) == ("busy", True)
    assert reply.error.message == "every model failed. a: down; b: down"


async def test_when_chooses_the_errors():
    model = FallbackModel(failing("a"), ScriptedModel(["ok"]), when=lambda error: error.retryable)
    assert (await ask(model))[0].error.message == "down"


def test_it_needs_models():
    with pytest.raises(UsageError, match="needs models"):
        FallbackModel()
    with pytest.raises(WrongTypeError, match="must be a model"):
        FallbackModel("a name")
