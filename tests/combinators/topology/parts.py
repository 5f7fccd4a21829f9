import inspect

import anyio

from frameweave import Duplex, Text, map_async, source


def texts(count):
    return source([Text(f"secret {n}") for n in range(count)], name="texts")


async def hang(frame):
    await anyio.sleep_forever()


def stuck(name="stuck", concurrency=1):
    return map_async(hang, concurrency, name=name)


async def read(out, pause=0):
    async for _ in out:
        if pause:
            await anyio.sleep(pause)


def found(topology, kind):
    return [finding.nodes for finding in topology.findings if finding.kind == kind]


def message(topology, kind):
    (finding,) = (finding for finding in topology.findings if finding.kind == kind)
    return finding.message


def states(topology):
    return {node.name: node.state for node in topology.nodes}


class Hanging(Duplex):
    async def handle(self, request, call):
        await anyio.sleep_forever()


class Forwarding(Duplex):
    async def handle(self, request, call):
        return await call.forward(self.uses[0])


def line_of(function):
    """The `file:line` of the line in a function that ends in the comment `# here`."""
    lines, first = inspect.getsourcelines(function)
    (offset,) = (n for n, line in enumerate(lines) if line.rstrip().endswith("# here"))
    return f"{inspect.unwrap(function).__code__.co_filename}:{first + offset}"
