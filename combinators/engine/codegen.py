"""Writes the one loop that runs a chain of synchronous steps.

A loop over the steps would cost more than most steps do, so they are unrolled into source code,
which is compiled once for each shape of chain. Only our own fixed snippets go into it: functions,
names and frames reach it as values. The loop handles data frames, and hands all else to `Chain`.
"""

import linecache
import weakref
from collections.abc import Callable, Coroutine
from functools import lru_cache
from string import Template
from textwrap import dedent, indent
from time import perf_counter
from typing import Any, Literal

from anyio.lowlevel import checkpoint

from .inheritance import inherit, inherit_all
from .specs import StepState

FusedLoop = Callable[[Any], Coroutine[Any, Any, None]]
Tail = Literal["one", "every", "chosen"]

# Each `kind` is the class of the last data frame at that place, which the next one usually shares.
_FRAME = """\
async def loop(chain, producer, first, frames):
    steps = chain.steps
$bindings
    $kinds = None
    $for frame in frames:
        producer.frames_added += 1
        if type(frame) is not kind:
            if $not_data:
                await chain.control(first, frame)
$next
            kind = type(frame)
$body
        if clock() > chain.due:
            await checkpoint()
"""

_NOT_DATA = "type(frame) not in chain.data_types and not chain.is_data_frame(frame)"
# The last check of a frame's class also tells the buffers when the first batch is on its way.
_NOT_OUTPUT = "type(frame) not in chain.output_types and not chain.is_output_frame(frame)"

# A step's node is not asked for until it is needed, since that may be what makes it.
_NODE = "(node_{n} or (node_{n} := chain.nodes[first + {n}]))"

_NEXT = """\
if clock() > chain.due:
    await checkpoint()
continue
"""

_GUARDED = """\
try:
$code
except BaseException as error:
    chain.blame(first + $n, error)
    raise
"""

# Timed steps that follow one another share each reading of the clock. Time that was not worth
# recording goes to the next step whose time is, which is then wrong by less than that amount.
_START_TIMING = """\
timed = chain.timed
if timed:
    began = clock()
    notable = began + chain.worth_recording
"""

_LAP = """\
if timed and (ended := clock()) >= notable:
    $node.record(ended - began)
    began, notable = ended, ended + chain.worth_recording
"""

_REPLACE = """\
if type(frame) is not kind_$n:
    if $not_data:
        $node.frames_removed += 1
        if frame is not None:
            await chain.expand(first + $n, $result)
$deeper_next
    kind_$n = type(frame)
"""

_INHERIT = """\
if stream_id is not None and frame.stream_id is None:
    frame = inherit(frame, stream_id)
"""

_EFFECTS = {
    "replace": _REPLACE,
    "derive": _REPLACE + _INHERIT,
    "filter": """\
if unwanted:
    $node.frames_removed += 1
$next
""",
    "edit": "",
}

# An empty buffer takes the slow path, `offer`, which wakes the reader.
_TAILS: dict[Tail, str] = {
    "one": """\
if 0 < len(only_run) < only.unweighed:
    only_run.append(frame)
elif not only.offer(frame):
    await chain.put(only, frame)
""",
    "every": """\
for buffer in chain.buffers:
    run = buffer.frames
    if 0 < len(run) < buffer.unweighed and not buffer.ended:
        run.append(frame)
    elif not buffer.offer(frame):
        frame = await chain.put(buffer, frame)
        if frame is None:
            break
""",
    "chosen": """\
buffer = chain.choose(frame)
if not buffer.offer(frame):
    await chain.put(buffer, frame)
""",
}


def source_code(steps: tuple[type[StepState], ...], tail: Tail, *, asynchronous: bool) -> str:
    """The Python source of the loop for these steps. `tail` says which buffers get its output."""
    last = max((n for n, s in enumerate(steps) if s.effect in ("replace", "derive")), default=-1)
    bindings = "only = chain.buffers[0]\nonly_run = only.frames\n" if tail == "one" else ""
    body = ""
    for n, step in enumerate(steps):
        bindings += _bindings(n, step)
        if step.timed and not (n and steps[n - 1].timed):
            body += _START_TIMING
        body += _step_code(n, step, n == last)
    return Template(_FRAME).substitute(
        {"for": "async for" if asynchronous else "for"},
        bindings=_block(bindings, 1),
        kinds=" = ".join(["kind", *(f"kind_{n}" for n in range(len(steps)))]),
        not_data=_NOT_OUTPUT if last < 0 else _NOT_DATA,
        next=_block(_NEXT, 4),
        body=_block(body + _TAILS[tail], 2),
    )


def _bindings(n: int, step: type[StepState]) -> str:
    code = f"node_{n} = None\n"
    if "$step" in step.code:
        code += f"step_{n} = steps[first + {n}]\n"
    if "$call" in step.code:
        code += f"call_{n} = steps[first + {n}].call\n"
    return code


def _step_code(n: int, step: type[StepState], checks_last: bool) -> str:
    code = Template(dedent(step.code)).substitute(step=f"step_{n}", call=f"call_{n}")
    code = Template(_GUARDED).substitute(n=n, code=_block(code, 1))
    node = _NODE.format(n=n)
    if step.timed:
        code += Template(_LAP).substitute(node=node)
    result = "frame"
    if step.effect == "derive":
        code, result = f"stream_id = frame.stream_id\n{code}", "inherit_all(frame, stream_id)"
    return code + Template(_EFFECTS[step.effect]).substitute(
        n=n,
        node=node,
        result=result,
        not_data=_NOT_OUTPUT if checks_last else _NOT_DATA,
        next=_block(_NEXT, 1),
        deeper_next=_block(_NEXT, 2),
    )


def _block(code: str, depth: int) -> str:
    return indent(code.strip("\n"), "    " * depth)


@lru_cache(maxsize=512)
def compiled(
    steps: tuple[type[StepState], ...], tail: Tail, asynchronous: bool
) -> Callable[..., Coroutine[Any, Any, None]]:
    """This shape's loop. It takes a chain, the node before step `first`, `first`, and frames."""
    code = source_code(steps, tail, asynchronous=asynchronous)
    names: dict[str, Any] = {"__name__": __name__, "clock": perf_counter, "checkpoint": checkpoint}
    filename = f"<frameweave fused loop {id(names):x}>"
    names.update(inherit=inherit, inherit_all=inherit_all)
    for step in steps:
        names.update(step.names)
    exec(compile(code, filename, "exec"), names)
    loop: Callable[..., Coroutine[Any, Any, None]] = names["loop"]
    # So that tracebacks and debuggers can show its lines, for as long as the loop exists.
    linecache.cache[filename] = (len(code), None, code.splitlines(keepends=True), filename)
    weakref.finalize(loop, linecache.cache.pop, filename, None)
    return loop
