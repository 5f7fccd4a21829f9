"""Notices `a and b` on filters, which Python evaluates to `b` alone.

`a and b` and `if a:` both call `a.__bool__()`, so only the caller's bytecode tells them apart.
"""

import dis
from functools import lru_cache
from itertools import takewhile
from types import CodeType

# Instructions that only some versions of Python put around a jump.
_FILLERS = ("EXTENDED_ARG", "NOT_TAKEN", "TO_BOOL")


@lru_cache(maxsize=256)
def is_discarded_by_and(code: CodeType, offset: int) -> bool:
    """Whether the truth test at `offset` is of `a` in an `a and b` whose value is used.

    A guard such as `a and str(a)`, in which the right side uses the same variable, does not count.
    """
    steps = [step for step in dis.get_instructions(code) if step.opname not in _FILLERS]
    before = [step for step in steps if step.offset < offset]
    if not before or len(before) == len(steps):
        return False
    jump, *after = steps[len(before) :]
    if jump.opname == "POP_JUMP_IF_FALSE" and before[-1].opname == "COPY":  # Python 3.12 and later
        before.pop()
    elif jump.opname != "JUMP_IF_FALSE_OR_POP":
        return False
    right = takewhile(lambda step: step.offset < jump.argval, after)
    return not any(name in _names(step) for step in right for name in _names(before[-1])[-1:])


def _names(step: dis.Instruction) -> tuple[object, ...]:
    """The variables or attributes that an instruction loads. Some load two."""
    if "LOAD" not in step.opname or step.opname == "LOAD_CONST":
        return ()
    return step.argval if isinstance(step.argval, tuple) else (step.argval,)
