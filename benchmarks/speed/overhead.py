"""What a call and a start cost, beside the peers and beside a server that does nothing."""

import json
import os
import subprocess
import sys
import time
import urllib.request
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import pairwise
from pathlib import Path
from statistics import median, quantiles

import anyio
import shop
from mcp import Client, StdioServerParameters
from processes import AW_BRIDGE, HERE, REPOSITORY, Listening, listening, scripted_server
from ruamel.yaml import YAML

ROUNDS = 31
"""The contestants take turns, so that a busy spell of the machine falls on all."""
_EPISODES_A_ROUND = {"ours": 5, "langchain": 5, "adk": 1, "strands": 1}


@contextmanager
def _contestant(name: str, url: str, model: str, episodes: int) -> Iterator[subprocess.Popen[str]]:
    python = REPOSITORY / f".venv-{name}/bin/python" if name in ("adk", "strands") else sys.executable
    command = list(map(str, [python, HERE / "contestants.py", name, url, model, episodes]))
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as child:
        if child.stdout.readline() != "ready\n":
            sys.exit(f"{name} did not start.")
        yield child


def _round(child: subprocess.Popen[str]) -> float:
    print(file=child.stdin, flush=True)
    return float(child.stdout.readline())


def _say(label: str, unit: str, rounds: dict[str, list[float]], other: str, goal: float) -> None:
    for name, seconds in rounds.items():
        print(f"  {name}: {median(seconds) * 1000:.2f} ms {unit}")
    low, middle, high = quantiles(a / b for a, b in zip(rounds["ours"], rounds[other], strict=True))
    print(f"{label}: {middle:.2f} of {other} (quartiles {low:.2f} and {high:.2f}); goal: at most {goal}")


def in_process() -> None:
    with scripted_server() as url, ExitStack() as stack:
        children = {
            name: stack.enter_context(_contestant(name, url, "scripted", episodes))
            for name, episodes in _EPISODES_A_ROUND.items()
        }
        rounds = [[_round(child) for child in children.values()] for _ in range(ROUNDS)]
    _say("in process", "of CPU a call", dict(zip(children, zip(*rounds, strict=True), strict=True)), "langchain", 0.6)


def prefix() -> None:
    def prompts() -> list[str]:
        with urllib.request.urlopen(f"{url}/prompts") as response:
            return json.load(response)

    with scripted_server() as url:
        for name in _EPISODES_A_ROUND:
            with _contestant(name, url, "kept", 1) as child:
                prompts()
                _round(child)
            sent = prompts()
            reusable = sum(
                max(len(os.path.commonprefix([prompt, earlier])) for earlier in sent[:number])  # noqa: RUF071
                for number, prompt in enumerate(sent[1:], 1)
            )
            print(f"  {name}: {reusable / sum(map(len, sent)):.1%} of {len(sent)} prompts' characters")
    print("prefix: the share that an earlier prompt of the episode began with; goal: at least 90%")


def _files() -> None:
    YAML().dump(shop.world(), Path("world.yaml"))
    Path("tools.json").write_text(json.dumps(shop.listed_tools()))


async def _cpu_a_call(server: Listening, path: str, mode: str, episodes: range) -> float:
    before = server.cpu_seconds
    for number in episodes:
        async with Client(server.url + path.format(number), mode=mode) as client:
            for call in shop.calls(number):
                shop.Order(**(await client.call_tool(*call)).structured_content)
    return (server.cpu_seconds - before) / (len(episodes) * shop.CALLS)


def http() -> None:
    _files()
    with (
        scripted_server() as url,
        listening(
            *AW_BRIDGE, "serve", "world.yaml", "--http", "--port", 0, "--model", "scripted", "--base-url", url
        ) as ours,
        listening(sys.executable, HERE / "noop_server.py", "tools.json", "--http") as noop,
    ):
        for first, mode, label in ((0, "auto", "HTTP, 2026 protocol"), (1000, "legacy", "HTTP, with the handshake")):
            rounds: dict[str, list[float]] = {"ours": [], "no-op": []}
            for start, end in pairwise(range(first, first + 3 * (ROUNDS + 2), 3)):
                for name, server, path in (("ours", ours, "/e/{}/shop/mcp"), ("no-op", noop, "/mcp")):
                    rounds[name].append(anyio.run(_cpu_a_call, server, path, mode, range(start, end)))
            _say(label, "of the server's CPU a call", {name: found[1:] for name, found in rounds.items()}, "no-op", 2.5)


async def _first_replies(command: list[str], number: int) -> tuple[float, float]:
    started = time.perf_counter()
    async with Client(StdioServerParameters(command=command[0], args=command[1:], env=dict(os.environ))) as client:
        await client.list_tools()
        listed = time.perf_counter()
        shop.Order(**(await client.call_tool(*next(shop.calls(number)))).structured_content)
        return listed - started, time.perf_counter() - started


def spawn() -> None:
    _files()
    with scripted_server() as url:
        commands = {
            "ours": [*AW_BRIDGE, "serve", "world.yaml", "--model", "scripted", "--base-url", url],
            "no-op": [sys.executable, str(HERE / "noop_server.py"), "tools.json"],
        }
        rounds = [
            {name: anyio.run(_first_replies, command, number) for name, command in commands.items()}
            for number in range(ROUNDS + 1)
        ][1:]
    for which, label in enumerate(("spawn to the list of tools", "spawn to the first call's result")):
        _say(label, "from the spawn", {name: [each[name][which] for each in rounds] for name in commands}, "no-op", 1.3)
