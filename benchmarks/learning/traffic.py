"""Record episodes of tool calls on one of the servers in servers/.

    python benchmarks/learning/traffic.py helpdesk FOLDER --train 80 --test 40

A server's module has `server`, its data in `db`, `reset()` to restore the start state, and `errand(rng)` to draw a
few calls. An episode is drawn one call at a time, so it can use what earlier calls created.
"""

import argparse
import asyncio
import json
import logging
import random
import runpy
from itertools import chain, islice, repeat
from pathlib import Path

from mcp import Client

SERVERS = Path(__file__).parent / "servers"


async def call(client: Client, tool: str, arguments: dict) -> dict:
    """Make one call, and return it as a recorded step."""
    result = await client.call_tool(tool, arguments)
    text = "\n".join(block.text for block in result.content)
    step = {"tool": tool, "arguments": arguments, "text": text, "is_error": result.is_error}
    if result.structured_content is not None:
        step["structured"] = result.structured_content
    return step


async def record(path: Path, folder: Path, train: int, test: int, seed: int) -> None:
    """Write the tools, the start state and both sets of episodes of the server in `path`."""
    name, module = path.stem, runpy.run_path(str(path))
    logging.disable(logging.INFO)  # the server logs every refused call
    folder.mkdir(parents=True, exist_ok=True)
    module["reset"]()
    (folder / f"{name}.db.json").write_text(json.dumps(module["db"], indent=1) + "\n")
    async with Client(module["server"]) as client:
        listed = await client.list_tools()
        tools = [tool.model_dump(mode="json", by_alias=True, exclude_none=True) for tool in listed.tools]
        (folder / f"{name}.tools.json").write_text(json.dumps({"tools": tools}, indent=1) + "\n")
        for split, count in (("train", train), ("test", test)):
            lines, total = [], 0
            for number in range(count):
                module["reset"]()
                rng = random.Random(f"{seed}-{split}-{number}")
                calls = islice(chain.from_iterable(map(module["errand"], repeat(rng))), rng.randint(6, 14))
                steps = [await call(client, tool, arguments) for tool, arguments in calls]
                lines.append(json.dumps({"id": f"{name}-{split}-{number:03}", "steps": steps}) + "\n")
                total += len(steps)
            (folder / f"{name}.{split}.jsonl").write_text("".join(lines))
            print(f"{name}.{split}.jsonl: {count} episodes, {total} steps")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("name", choices=sorted(path.stem for path in SERVERS.glob("*.py")))
    parser.add_argument("folder", type=Path)
    parser.add_argument("--train", type=int, default=80, help="episodes to learn from")
    parser.add_argument("--test", type=int, default=40, help="episodes to score on")
    parser.add_argument("--seed", type=int, default=0, help="changes the episodes, but not the start state")
    args = parser.parse_args()
    asyncio.run(record(SERVERS / f"{args.name}.py", args.folder, args.train, args.test, args.seed))


if __name__ == "__main__":
    main()
