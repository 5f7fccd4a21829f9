"""An observability tap: a slow exporter sees what it can, and never holds up the real work."""

import anyio

from frameweave import Text, batch, run, source, tee


async def export(out):
    async for group in out:
        await anyio.sleep(0.01)  # A slow network call.
        print(f"exported {len(group.frames)} frames")


async def main():
    tokens = source((Text(f"token {n}") for n in range(200_000)), name="tokens")
    work, watched = tee(tokens, 2, overflow=("block", "drop_oldest"), name="tap")

    async with (
        run(work, watched | batch(100)) as (out, samples),
        anyio.create_task_group() as group,
    ):
        group.start_soon(export, samples)
        print(f"the real reader got all {len([frame async for frame in out])} frames")
        print(f"the tap dropped {sum(edge.dropped for edge in out.scan().edges)}")
        group.cancel_scope.cancel()


anyio.run(main)
