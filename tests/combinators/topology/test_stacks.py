import subprocess
import sys

# A collection that starts inside the read lets the other thread return from that very frame.
READ_A_BUSY_THREAD = """
import gc, sys, threading
from frameweave.combinators.topology.stacks import innermost_frames, outwards, variables_of

def step(depth):
    entered.set()
    leave.wait()

def work():
    step(3)
    returned.set()
    threading.Event().wait()

def let_it_return(phase, info):
    if armed and sys._getframe(1).f_code is variables_of.__code__:
        leave.set()
        returned.wait()

armed = False
gc.callbacks.append(let_it_return)
entered, leave, returned = (threading.Event() for _ in range(3))
(thread := threading.Thread(target=work, daemon=True)).start()
entered.wait()
(frame,) = (f for f in outwards(innermost_frames()[thread.ident]) if f.f_code is step.__code__)
gc.disable()
spares = [{} for _ in range(200)]  # Python keeps some dicts, and reusing one starts no collection.
armed = True
gc.set_threshold(1)
gc.enable()
variables = variables_of(frame)
armed = False
assert variables == {"depth": 3} and gc.isenabled()
"""


def test_reading_a_busy_threads_frames_does_not_crash_the_interpreter():
    done = subprocess.run(
        [sys.executable, "-c", READ_A_BUSY_THREAD], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
