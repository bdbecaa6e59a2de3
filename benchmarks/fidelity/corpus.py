"""Record the corpus: real git, filesystem and memory servers and a real shell, driven by a seeded script.

    python benchmarks/fidelity/corpus.py FOLDER

It needs the servers that `make test-interop` installs, and Node. FOLDER gets mcp.json, train.db and test.db.
"""

import argparse
import json
import random
import shutil
import sys
from contextlib import AsyncExitStack
from pathlib import Path

import anyio
import scratch
from mcp import Client, StdioServerParameters
from routines import Session

from aw_bridge.wiring.archive import Archive

REPOSITORY = Path(__file__).resolve().parents[2]
_NODE_SERVERS = REPOSITORY / "tests/interop/node_modules/@modelcontextprotocol"
_LEAST_STEPS = 20


def config(folder: Path) -> dict[str, object]:
    node = shutil.which("node") or sys.exit("Node is not on the PATH.")
    memory = {"MEMORY_FILE_PATH": str(folder / "memory.jsonl")}
    servers = {
        "git": {"command": str(REPOSITORY / ".venv-mcp1/bin/mcp-server-git"), "args": []},
        "files": {
            "command": node,
            "args": [str(_NODE_SERVERS / "server-filesystem/dist/index.js"), str(folder / "work")],
        },
        "memory": {"command": node, "args": [str(_NODE_SERVERS / "server-memory/dist/index.js")], "env": memory},
        "shell": {"command": sys.executable, "args": [str(Path(__file__).resolve().with_name("shell_server.py"))]},
    }
    return {"mcpServers": servers}


async def record(folder: Path, split: str, episodes: int, seed: int) -> None:
    store, recording = folder / f"{split}.db", folder / f"mcp.{split}.json"
    command = [sys.executable, "-m", "aw_bridge", "record", folder / "mcp.json", "-o", recording, "--store", store]
    await anyio.run_process([*map(str, command), "--episode", "current"], stderr=None)
    steps = errors = 0
    async with AsyncExitStack() as stack:
        clients = {
            name: await stack.enter_async_context(Client(StdioServerParameters(**entry), mode="legacy"))
            for name, entry in json.loads(recording.read_text())["mcpServers"].items()
        }
        for client in clients.values():
            await client.list_tools()
        for number in range(episodes):
            scratch.reset(folder / "original", folder)
            for server, tool, arguments in Session(folder, random.Random(f"{seed} {split} {number}")).calls(
                _LEAST_STEPS
            ):
                errors += (await clients[server].call_tool(tool, arguments)).is_error
                steps += 1
            with Archive(str(store)) as archive:
                await archive.episode("current", None).finish()
    print(f"{split}: {episodes} episodes, {steps} steps, {errors} errors")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path, help="A folder that does not exist yet.")
    parser.add_argument("--train", type=int, default=75, help="Episodes to learn from and to tune on.")
    parser.add_argument("--test", type=int, default=40, help="Episodes that are held out.")
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    if (folder := given.folder.resolve()).exists():
        parser.error(f"{folder} exists already.")
    servers = json.dumps(config(folder), indent=2)
    scratch.build(folder / "original", given.seed)
    scratch.reset(folder / "original", folder)
    (folder / "mcp.json").write_text(servers)
    for split in ("train", "test"):
        anyio.run(record, folder, split, getattr(given, split), given.seed)


if __name__ == "__main__":
    main()
