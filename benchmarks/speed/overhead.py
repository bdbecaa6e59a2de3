"""What a call and a start cost, beside the peers and beside a server that does nothing."""

import json
import os
import subprocess
import sys
import time
import urllib.request
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import count, pairwise
from pathlib import Path
from statistics import median, quantiles

import anyio
import shop
from mcp import Client, StdioServerParameters
from processes import AW_BRIDGE, HERE, REPOSITORY, Listening, listening, scripted_server
from ruamel.yaml import YAML

import aw_bridge

ROUNDS = 31
"""The contestants take turns, so that a busy spell of the machine falls on all."""
_LONG_ROUNDS = 5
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


def _say(label: str, unit: str, rounds: dict[str, list[float]], other: str, goal: float | None) -> None:
    for name, seconds in rounds.items():
        print(f"  {name}: {median(seconds) * 1000:.2f} ms {unit}")
    low, middle, high = quantiles(a / b for a, b in zip(rounds["ours"], rounds[other], strict=True))
    print(
        f"{label}: {middle:.2f} of {other} (quartiles {low:.2f} and {high:.2f})",
        f"goal: at most {goal}" if goal else "",
    )


def in_process() -> None:
    with scripted_server() as url, ExitStack() as stack:
        children = {
            name: stack.enter_context(_contestant(name, url, "scripted", episodes))
            for name, episodes in _EPISODES_A_ROUND.items()
        }
        rounds = [[_round(child) for child in children.values()] for _ in range(ROUNDS)]
    _say("in process", "of CPU a call", dict(zip(children, zip(*rounds, strict=True), strict=True)), "langchain", 0.5)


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
    YAML().dump(shop.programmed_world(), Path("programmed.yaml"))
    Path("shop_program.py").write_text(shop.PROGRAM)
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
    with scripted_server() as url, ExitStack() as stack:
        flags = "--http", "--port", 0, "--model", "scripted", "--base-url", url
        servers = {
            name: stack.enter_context(listening(*AW_BRIDGE, "serve", world, *flags, "--store", f"{name}.db"))
            for name, world in (("model", "world.yaml"), ("program", "programmed.yaml"))
        }
        servers["no-op"] = stack.enter_context(
            listening(sys.executable, HERE / "noop_server.py", "tools.json", "--http")
        )
        for first, mode, protocol in ((0, "auto", "2026 protocol"), (1000, "legacy", "with the handshake")):
            rounds: dict[str, list[float]] = {name: [] for name in servers}
            for start, end in pairwise(range(first, first + 3 * (ROUNDS + 2), 3)):
                for name, server in servers.items():
                    path = "/mcp" if name == "no-op" else "/e/{}/shop/mcp"
                    rounds[name].append(anyio.run(_cpu_a_call, server, path, mode, range(start, end)))
            for name, goal in (("program", 2), ("model", 2.5 if mode == "auto" else None)):
                pair = {"ours": rounds[name][1:], "no-op": rounds["no-op"][1:]}
                _say(f"HTTP, {protocol}, answered by a {name}", "of the server's CPU a call", pair, "no-op", goal)


async def _growth(world: str, url: str) -> list[float]:
    """Return the CPU of 2,000 steps in one episode, over that of 200 steps, for each round."""
    ratios, numbers = [], count()
    async with aw_bridge.open_world(world, model="scripted", base_url=url) as simulator:

        async def play(steps: int) -> float:
            before, episode = time.process_time(), await simulator.start("shop")
            for call in shop.calls(next(numbers), steps):
                shop.Order(**(await episode.call("shop", *call)).result["structuredContent"])
            await episode.finish()
            return time.process_time() - before

        await play(200)
        for _ in range(_LONG_ROUNDS):
            short = [await play(200) for _ in range(5)]
            ratios.append(await play(2000) / median(short))
    return ratios


def long() -> None:
    _files()
    with scripted_server() as url:
        for name, world in (("model", "world.yaml"), ("program", "programmed.yaml")):
            low, *_, high = ratios = sorted(anyio.run(_growth, world, url))
            print(f"ten times the steps, answered by a {name}: {median(ratios):.1f} times the CPU", end="")
            print(f" ({low:.1f} to {high:.1f}); goal: at most 15")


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
