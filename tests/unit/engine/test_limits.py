"""What is too large is refused at once, and the refusal names the limit."""

import json
import os
import sys
from pathlib import Path

import httpx2
import pytest

import aw_bridge
from aw_bridge.testing import ScriptedModel
from tests.support.agents import stored_bytes
from tests.support.playing import playing, project
from tests.support.service import ACCEPT, call_of, refund, serving, text_in
from tests.support.worlds import shop, tagged


def test_requests(world_file, model_server):
    with serving(model_server) as server, httpx2.Client(headers=ACCEPT | {"content-type": "application/json"}) as http:
        url = f"{server.url}/e/one/shop/mcp"
        for path, megabytes in (
            (url, 8),
            (f"{server.url}/api/episodes", 8),
            (f"{server.url}/api/episodes/one/policy/v1/messages", 32),
        ):
            for content in (b" " * (megabytes << 20) + b"{}", iter([b" " * (1 << 20)] * (megabytes + 1))):
                refused = http.post(path, content=content)
                assert (refused.status_code, f"limit is {megabytes} MiB" in refused.text) == (413, True)
        assert "limit is 1,000,000" in text_in(http.post(url, content=json.dumps(call_of(id="字" * 1_000_000))))
        nested = json.dumps(call_of(id="HERE"))
        assert "more than 64 levels" in text_in(http.post(url, content=nested.replace('"HERE"', "[" * 99 + "]" * 99)))
        assert http.post(url, content=nested.replace('"HERE"', "[" * 10**6)).status_code == 400
        assert text_in(http.post(url, content=iter([json.dumps(call_of(id="A")).encode()]))) == "seen A"
        assert refund(url, "B") == "seen A B"


@pytest.mark.anyio
async def test_steps(monkeypatch, cli, world_file):
    monkeypatch.setattr("aw_bridge.engine.episodes.log.MAX_STEPS", 2)
    async with aw_bridge.open_world(shop(), model=ScriptedModel("a", "b")) as world:
        episode = await world.start()
        assert [(await episode.call("mail", "send")).text for _ in range(2)] == ["a", "b"]
        with pytest.raises(aw_bridge.InputError, match="2 steps, which is the limit"):
            await episode.call("mail", "send")
        assert (await episode.finish()).step_count == 2
    with pytest.raises(aw_bridge.InputError, match="at most 100,000"):
        await aw_bridge.run(shop(), [sys.executable], max_steps=100_001)


@pytest.mark.anyio
async def test_a_result_from_known_state():
    async with playing(project({"a": "x" * 16_000_001}, "mcp")) as player:
        step = await player.any("read_text_file", path="/app/a")
    assert (step.source, "the limit is 16,000,000" in step.text) == ("simulator_error", True)


def doubling(line, times=40):
    return "\n".join(line.format(n=n, before=n - 1) for n in range(1, times))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (
            "a0: &a0 [x]\n" + doubling("a{n}: &a{n} [*a{before}, *a{before}]"),
            ":21: this holds more than 2,000,000 values",
        ),
        ("a0: &a0 {k: x}\n" + doubling("a{n}: &a{n} {{<<: [*a{before}, *a{before}]}}"), "more than 2,000,000 values"),
        (f"a0: &a0 {'x' * 5000}\n" + doubling("a{n}: &a{n} [*a{before}, *a{before}]", 18), "268,435,456 characters"),
        ("a: &a [*a]", "more than 2,000,000 values"),
        ("a: " + "[" * 1000, "nested too deeply"),
    ],
    ids=["lists", "merges", "texts", "itself", "nesting"],
)
def test_yaml_that_stands_for_too_much(cli, text, cause):
    Path("world.yaml").write_text(text)
    assert cause in cli.error("model", "check", "world.yaml")


@pytest.mark.parametrize(("name", "megabytes"), [("world.yaml", 16), ("world.json", 256)])
def test_a_file_that_is_too_large_is_not_read(cli, name, megabytes):
    Path(name).touch()
    os.truncate(name, (megabytes << 20) + 1)
    assert f"the limit is {megabytes} MiB" in cli.error("model", "check", name)


@pytest.mark.anyio
async def test_a_compactions_summary_is_not_stored_again_with_each_step():
    model = ScriptedModel(lambda request: tagged("Done. " * 50), context=4000)
    async with aw_bridge.open_world(shop(), model=model) as world:
        episode = await world.start()
        steps = [await episode.call("shop", "refund_order", {"id": f"B{n}"}) for n in range(60)]
    assert 0 < (compactions := sum(step.compaction is not None for step in steps)) < 10
    assert stored_bytes().count(b"are no longer shown") <= 2 * compactions
