"""Several servers of one model, their queue, and budgets."""

import asyncio
import sys
import time
from contextlib import closing

import anyio
import pytest

import aw_bridge
from aw_bridge.models.deadline import model_deadline
from aw_bridge.models.pool import Pool
from aw_bridge.models.settings import ModelSettings
from aw_bridge.testing import ScriptedModel
from tests.support.agents import plain, refund_world
from tests.support.model_server import MODEL, ModelServer, Raw, completion
from tests.support.processes import closed_port
from tests.support.worlds import shop, tagged, write_json

pytestmark = pytest.mark.anyio


@pytest.fixture
def other():
    with closing(ModelServer()) as server:
        yield server


def opened(*urls, **settings):
    return aw_bridge.open_world(shop(model={"name": MODEL, "base_url": list(urls), **settings}))


async def refund(episode, name="B7"):
    return await episode.call("shop", "refund_order", {"id": name})


async def until(condition):
    while not condition():  # noqa: ASYNC110
        await anyio.sleep(0.01)


async def test_an_episode_stays_on_one_server_also_in_another_process(model_server, other):
    for turn in range(3):
        async with opened(model_server.url, other.url) as world:
            for name in "abcd":
                await refund(await (world.resume(name) if turn else world.start(episode_id=name, seed=1)), name)
    asked = [
        [body["messages"][-1]["content"].split('"id": "')[1][0] for body in s.requests] for s in (model_server, other)
    ]
    assert asked == [list("bdbdbd"), list("acacac")]


@pytest.mark.parametrize(
    "trouble", [Raw(0), Raw(401), Raw(404), Raw(429), Raw(500), Raw(200, "<html>"), "stall"], ids=str
)
async def test_a_failing_server_is_left_alone_and_then_tried_again(model_server, other, monkeypatch, trouble):
    other.script = [other.stall if trouble == "stall" else trouble]
    now = [0.0]
    monkeypatch.setattr("aw_bridge.models.pool.monotonic", lambda: now[0])
    async with opened(model_server.url, other.url, retries=0, timeout=2 if trouble == "stall" else 900) as world:
        episode = await world.start()
        assert [(await refund(episode, name)).text for name in "AB"] == ["seen A", "seen A B"]
        assert (len(model_server.requests), len(other.requests)) == (2, 1)
        now[0] += 2
        assert [(await refund(episode, name)).source for name in "CD"] == ["model"] * 2
        assert (len(model_server.requests), len(other.requests)) == (2, 3)


class Instant(aw_bridge.Model):
    """It notes the time that it is given, and the first request holds its place until it is released."""

    name = "m"

    def __init__(self):
        self.given, self.released = [], anyio.Event()

    async def complete(self, request):
        self.given.append(anyio.current_effective_deadline() - anyio.current_time())
        await self.released.wait()
        return aw_bridge.Reply("ok")


@pytest.mark.parametrize("servers", [1, 2])
async def test_each_request_has_the_whole_timeout_once_it_is_sent(servers, monkeypatch):
    model, loop, skipped = Instant(), asyncio.get_running_loop(), [0]
    monkeypatch.setattr(loop, "time", lambda: time.monotonic() + skipped[0])
    pool = Pool(dict.fromkeys("ab"[:servers], model), ModelSettings(max_requests=1, timeout=1000))

    async def ask():
        with model_deadline(1000):
            await pool.complete(aw_bridge.Request([], 1, 1, 1, 1, 1, episode=0))

    async with anyio.create_task_group() as tasks:
        for _ in range(2):
            tasks.start_soon(ask)
        await anyio.wait_all_tasks_blocked()
        skipped[0] = 800
        model.released.set()
    assert model.given == pytest.approx([1000, 1000], abs=100)


async def test_with_every_server_down_the_simulator_has_failed():
    with closed_port() as one, closed_port() as two:
        async with opened(f"http://127.0.0.1:{one}", f"http://127.0.0.1:{two}", retries=0) as world:
            step = await refund(await world.start())
    assert (step.source, "is unreachable" in step.text) == ("simulator_error", True)


def test_the_flag_takes_several_and_model_check_tries_each(cli, model_server):
    with closed_port() as port:
        down = f"http://127.0.0.1:{port}"
        for given in (
            ["--base-url", f"{model_server.url}, {down},"],
            ["--base-url", model_server.url, "--base-url", down],
        ):
            findings = cli.json("model", "check", "--model", MODEL, *given, code=4)["findings"]
            assert [found["level"] for found in findings if found["topic"] == "server"] == ["ok", "problem"]
    assert "'nonsense' is not a base URL" in cli.error("model", "check", "--base-url", f"{model_server.url},nonsense")


async def test_the_queue_is_bounded_and_keeps_its_order(model_server):
    model_server.script, steps = [model_server.stall], {}

    async def play(name):
        steps[name] = await refund(await world.start(), name)

    async with opened(model_server.url, max_requests=1, max_queue=2) as world, anyio.create_task_group() as tasks:
        for name in "ABC":
            tasks.start_soon(play, name)
            await until(model_server.asked.is_set)
            await anyio.wait_all_tasks_blocked()
        await play("D")
        assert ("queue for test-model is full" in steps["D"].text, len(model_server.requests)) == (True, 1)
        model_server.released.set()
    assert [step.text for step in steps.values()][1:] == ["seen A", "seen B", "seen C"]


async def test_a_run_holds_episodes_back_in_place_of_overflowing_the_queue(model_server, caplog):
    async def agent(assignment):
        await assignment.call("shop", "refund_order", {"id": "B7"})

    world = shop(model={"name": MODEL, "base_url": model_server.url, "max_requests": 1, "max_queue": 1})
    report = await aw_bridge.run(world, agent, n=12, jobs=12)
    assert (report.passed, report.left_out) == (12, 0)
    assert "2 episodes are played at once" in caplog.text


def counted(text="Done."):
    reply = completion(tagged(text))
    reply.body["usage"] = {"prompt_tokens": 90, "completion_tokens": 10}
    return reply


@pytest.mark.parametrize(
    ("budget", "words"),
    [
        (["--token-budget", 250], "250 tokens is used up: 300 were"),
        (["--cost-budget", 0.5, "--price", f"{MODEL}=$1000, 10000"], "0.5 is used up: 0.57 was"),
    ],
)
def test_a_budget_stops_a_run_which_resumes_without_asking_again(cli, model_server, budget, words):
    refund_world()
    model_server.script = [counted()] * 9
    flags = ["run", "world.yaml", "-n", 4, "--jobs", 1, *model_server.flags]
    agent = plain("call(); print(99)")
    report = cli.json(*flags, *budget, *agent, code=5)
    assert (report["passed"], report["left_out"], words in report["stopped"]) == (2, 1, True)
    assert (cli.json(*flags, "--resume", *agent)["passed"], len(model_server.requests)) == (4, 4)


async def test_unusable_replies_and_the_agents_own_model_are_counted(model_server, provider):
    import openai

    async def agent(assignment):
        await assignment.call("shop", "get_order", {"id": "B7"})

    model_server.script = [counted("no order")] * 3
    with pytest.raises(aw_bridge.BudgetError, match="200 were spent"):
        await aw_bridge.run(shop(), agent, model=MODEL, base_url=model_server.url, token_budget=150)

    async def talker(assignment):
        async with openai.AsyncOpenAI(base_url=assignment.base_url, api_key="none") as client:
            while True:
                await client.chat.completions.create(model="mine", messages=[{"role": "user", "content": "Hi"}])

    how = {"model": ScriptedModel(str), "policy_url": provider.url}
    with pytest.raises(aw_bridge.BudgetError):
        await aw_bridge.run(shop(), talker, token_budget=100, **how)
    with pytest.raises(aw_bridge.InputError, match="needs the price of mine"):
        await aw_bridge.run(shop(), talker, cost_budget=1, prices={"scripted": (0, 0)}, **how)


def test_prices_come_from_litellm_and_a_missing_one_is_named_at_once(cli, model_server):
    from aw_bridge.runner.budget import Allowance, Budget

    Budget(Allowance(None, 1, {}), print).expect("litellm:openai/gpt-4o", "gpt-4o", "local:any")
    write_json("world.yaml", shop())
    for flags, cause in [
        (["--cost-budget", 1], f"needs the price of {MODEL}"),
        (["--cost-budget", "nan"], "is not a number"),
        (["--cost-budget", 1, "--price", "m=1"], "is not a price"),
        (["--cost-budget", 1, "--price", "m=1,-2"], "two to four numbers of 0 or more"),
        (["--price", "m=1,2"], "goes with --cost-budget"),
    ]:
        assert cause in cli.error("run", "world.yaml", *model_server.flags, *flags, "--", sys.executable, "-c", "0")
