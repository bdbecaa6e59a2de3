"""Nothing that a client was answered is lost, whatever happens to the server."""

import itertools
import random
import resource
import sqlite3
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path

import httpx2
import psutil
import pytest

from tests.support.model_server import Raw
from tests.support.processes import eventually, run
from tests.support.real import STORE
from tests.support.service import refund, serving

pytestmark = pytest.mark.usefixtures("world_file")


def stored(cli, episode):
    steps = cli.json("episodes", "show", episode)["steps"]
    return {step["arguments"]["id"]: step["result"]["content"][0]["text"] for step in steps}


def is_whole():
    with closing(sqlite3.connect(STORE)) as database:
        return database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


def test_a_loaded_server_is_killed_at_random_moments(cli, model_server):
    dice, names = random.Random(1), (f"n{number}" for number in itertools.count())
    answered, naming = {f"e{number}": {} for number in range(8)}, threading.Lock()

    def load(origin, episode):
        with suppress(httpx2.HTTPError, ValueError), httpx2.Client() as http:
            while True:
                with naming:
                    name = next(names)
                answered[episode][name] = refund(f"{origin}/e/{episode}/shop/mcp", name, http)

    for _ in range(4):
        with serving(model_server) as server, ThreadPoolExecutor(8) as clients:
            before = [len(calls) for calls in answered.values()]
            for episode in answered:
                clients.submit(load, server.url, episode)
            try:
                eventually(lambda: all(len(now) > then for now, then in zip(answered.values(), before, strict=True)))  # noqa: B023
                time.sleep(dice.uniform(0, 0.2))
            finally:
                server.kill()

    for episode, calls in answered.items():
        steps = stored(cli, episode)
        assert calls.items() <= steps.items()
        assert len(steps) <= len(calls) + 4
        # The model recites its history, so each reply shows that the episode went on from all its steps.
        assert list(steps.values()) == [f"seen {' '.join(list(steps)[: at + 1])}" for at in range(len(steps))]
    assert is_whole()


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux changes another process's limits")
def test_on_a_full_disk_no_call_is_answered_and_the_server_recovers(cli, model_server):
    with serving(model_server) as server:
        url, process = f"{server.url}/e/one/shop/mcp", psutil.Process(server.pid)
        assert refund(url, "A") == "seen A"
        usual = process.rlimit(resource.RLIMIT_FSIZE)
        process.rlimit(resource.RLIMIT_FSIZE, (Path(f"{STORE}-wal").stat().st_size, usual[1]))
        assert "disk full?" in refund(url, "B")
        assert httpx2.get(f"{server.url}/health").status_code == 503
        process.rlimit(resource.RLIMIT_FSIZE, usual)
        assert httpx2.get(f"{server.url}/health").status_code == 200
        assert refund(url, "C") == "seen A C"
    assert (list(stored(cli, "one")), is_whole()) == (["A", "C"], True)
    assert cli.json("episodes", "list")[0]["status"] == "simulator_error"


TWENTY = """\
import asyncio, multiprocessing, sys, aiohttp, aw_bridge

async def play(number):
    async with aw_bridge.open_world("world.yaml", model=sys.argv[1], base_url=sys.argv[2]) as world:
        try:
            shared = await world.start(episode_id="shared")
        except aw_bridge.InputError:
            shared = await world.resume("shared")
        own = await world.start(episode_id=f"own{number}", seed=1)
        for turn in range(3):
            await own.call("shop", "refund_order", {"id": f"t{turn}"})
            await shared.call("shop", "refund_order", {"id": f"p{number}t{turn}"})
        await own.finish()

aw_bridge.open_world  # imported once, before the forks
start = multiprocessing.get_context("fork").Process
processes = [start(target=lambda number=number: asyncio.run(play(number))) for number in range(20)]
[process.start() for process in processes]
[process.join() for process in processes]
sys.exit(any(process.exitcode for process in processes))
"""


def test_twenty_processes_make_one_store_and_share_an_episode_and_their_replies(cli, model_server):
    run(sys.executable, "-c", TWENTY, *model_server.flags[1::2])
    listed = cli.json("episodes", "list")
    assert sorted((e["status"], e["step_count"]) for e in listed) == [("completed", 3)] * 20 + [("running", 60)]
    steps = stored(cli, "shared")
    assert list(steps.values())[-1] == f"seen {' '.join(steps)}"
    assert (len(model_server.requests), is_whole()) == (60 + 3, True)


def test_a_server_outlives_whatever_its_model_does(cli, model_server):
    troubles = [model_server.stall, Raw(0), Raw(429), Raw(500), Raw(200, "\0<html>"), Raw(200, "x" * (33 << 20))]
    troubles += [Raw(200, '{"choices": [', {"content-length": 500}), Raw(200, "[" * 100_000)]
    usage = {"prompt_tokens": 1e999}
    troubles.append(Raw(200, {"choices": [{"message": {"content": "x"}}], "usage": usage}))
    Path("world.yaml").write_text(Path("world.yaml").read_text().replace("{", '{"model": {"retries": 0},', 1))
    with serving(model_server, "--model-timeout", 3) as server:
        url = f"{server.url}/e/one/shop/mcp"
        for trouble in troubles:
            model_server.script = [trouble]
            assert "simulator error" in refund(url, "lost")
        assert refund(url, "A") == "seen A"
        server.terminate()
        assert "Traceback" not in server.stderr.read()
