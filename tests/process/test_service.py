"""`serve --http` as a service that a team shares."""

import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import anyio
import httpx2
import psutil
import pytest
from mcp import Client
from mcp.client.sse import sse_client
from prometheus_client.parser import text_string_to_metric_families

from aw_bridge.service.access import Access
from tests.support.agents import refund_world, stored_bytes
from tests.support.processes import AW_BRIDGE, eventually, listening
from tests.support.service import ACCEPT, call_of, refund, serving
from tests.support.worlds import write_json

TOKEN = "a-token-of-some-length"
BEARER = {"authorization": f"Bearer {TOKEN}"}


@pytest.fixture(autouse=True)
def world():
    return refund_world()


def metric(server, name, headers=None, **labels):
    families = text_string_to_metric_families(httpx2.get(f"{server.url}/metrics", headers=headers).text)
    samples = [sample for family in families for sample in family.samples if sample.name == f"aw_bridge_{name}"]
    return sum(sample.value for sample in samples if labels.items() <= sample.labels.items())


def test_off_loopback_a_token_is_needed(cli, model_server, monkeypatch):
    command = ["serve", "world.yaml", "--http", "--host", "0.0.0.0", *model_server.flags]
    assert "needs a token in AW_BRIDGE_TOKEN" in cli.error(*command)
    for text in ("", "short\n", f"{TOKEN}\n{TOKEN}"):
        Path("token").write_text(text)
        assert "should hold the token alone" in cli.error(*command, "--token-file", "token")
    assert "go with --http" in cli.error("serve", "world.yaml", "--idle", 5)


def test_a_deleted_episodes_url_stays_dead_also_if_its_id_is_used_again(cli, model_server):
    Path("token").write_text(TOKEN)

    def new_url():
        made = httpx2.post(f"{server.url}/api/episodes", json={"id": "mine"}, headers=BEARER).json()
        return made["config"]["mcpServers"]["shop"]["url"]

    with serving(model_server, "--token-file", "token") as server:
        assert refund(old := new_url(), "A") == "seen A"
        cli("episodes", "delete", "mine")
        assert httpx2.post(old, json=call_of(id="B"), headers=ACCEPT).status_code == 401
        assert (cli.json("episodes", "list"), len(model_server.requests)) == ([], 1)
        assert refund(new_url(), "C") == "seen C"
        assert httpx2.post(old, json=call_of(id="D"), headers=ACCEPT).status_code == 401


def test_an_episodes_url_opens_that_episode_and_nothing_else(cli, model_server, provider, monkeypatch):
    Path("token").write_text(f"\ufeff{TOKEN}\r\n", encoding="utf-8")
    with serving(model_server, "--token-file", "token", "--policy-url", provider.url) as server:
        made = [
            httpx2.post(f"{server.url}/api/episodes", json={"id": name, "task": "refund"}, headers=BEARER).json()
            for name in ("mine", "mine2")
        ]
        url, policy = made[0]["config"]["mcpServers"]["shop"]["url"], made[0]["base_url"]
        root = url.partition("/e/")[0]

        async def over_both_transports():
            for name, transport in (("A", url), ("B", sse_client(url.removesuffix("mcp") + "sse"))):
                async with Client(transport) as client:
                    result = await client.call_tool("refund_order", {"id": name})
            return result.content[0].text

        assert anyio.run(over_both_transports) == "seen A B"
        chat = {"model": "m", "messages": [{"role": "user", "content": "Hi"}]}
        assert httpx2.post(f"{policy}/chat/completions", json=chat).status_code == 200
        assert httpx2.post(f"{policy}/chat/completions", json=chat, headers=BEARER).status_code == 200
        assert TOKEN not in str(vars(provider))

        others = ["/e/mine2/shop/mcp", "/e/current/shop/mcp", "/e/new/shop/sse", "/api/tasks", "/api/episodes"]
        others += [f"/api/episodes/mine{rest}" for rest in ("", "/score", "/finish", "2/policy/v1/models")]
        others += ["/metrics", "/openapi.json"]
        with httpx2.Client() as http:
            for path in others:
                for base, headers in ((root, {}), (server.url, {}), (server.url, {"authorization": "Bearer wrong"})):
                    assert {http.request(m, base + path, headers=headers).status_code for m in ("GET", "POST")} == {401}
            for path in ("/e/mine/%2e%2e/mine2/shop/mcp", "/api/episodes/mine/policy/%2e%2e/score"):
                assert http.post(root + path, json=call_of(id="C"), headers=ACCEPT).status_code == 404
            assert http.get(f"{server.url}/health", headers={"host": "sim.example.com"}).json() == {"status": "ok"}
        assert refund(f"{server.url}/e/mine2/shop/mcp", "D", **BEARER) == "seen D"

    monkeypatch.setenv("AW_BRIDGE_TOKEN", TOKEN)
    with serving(model_server) as again:
        assert refund(url.replace(server.url, again.url), "E") == "seen A B E"
        write_json("mcp.json", {"mcpServers": {"shop": {"type": "http", "url": "https://shop.example/mcp"}}})
        cli("swap", "mcp.json", "-o", "sim.json", "--port", again.url.rpartition(":")[2], *model_server.flags)
        assert refund(json.loads(Path("sim.json").read_text())["mcpServers"]["shop"]["url"], "F") == "seen F"
    assert TOKEN.encode() not in stored_bytes() + Path("sim.json").read_bytes()


def test_an_idle_episode_leaves_memory_and_goes_on_and_all_is_counted(model_server):
    with serving(model_server, "--idle", 0.2) as server:
        url = f"{server.url}/e/one/shop/mcp"
        refund(url, "A")
        eventually(lambda: metric(server, "episodes_in_memory") == 0)
        assert refund(url, "B") == "seen A B"
        refund(url, 5)
        httpx2.post(f"{server.url}/api/episodes/one/finish")
        assert [metric(server, "step_seconds_count", source=source) for source in ("model", "invalid")] == [2, 1]
        assert metric(server, "episodes_finished_total", status="completed") == 1
        assert metric(server, "model_requests_total", outcome="answered") == 2
        assert metric(server, "model_server_up") == 1


def test_a_full_queue_pushes_back_and_a_shutdown_waits_for_what_is_under_way(cli, model_server):
    write_json(
        "world.yaml", json.loads(Path("world.yaml").read_text()) | {"model": {"max_requests": 1, "max_queue": 1}}
    )
    model_server.script = [model_server.stall]
    with serving(model_server) as server, ThreadPoolExecutor() as threads:
        httpx2.post(f"{server.url}/api/episodes", json={"id": "later"})
        calls = [threads.submit(refund, f"{server.url}/e/{name}/shop/mcp", name) for name in "AB"]
        eventually(lambda: metric(server, "model_requests_waiting") == 1)
        for path, body in (("", {}), ("/later/calls", {"tool": "send"})):
            refused = httpx2.post(f"{server.url}/api/episodes{path}", json=body)
            assert (refused.status_code, refused.headers["retry-after"]) == (429, "5")

        server.terminate()
        eventually(lambda: httpx2.get(f"{server.url}/health").json() == {"status": "stopping"})
        assert httpx2.post(f"{server.url}/e/later/shop/mcp", json=call_of(id="C"), headers=ACCEPT).status_code == 503
        model_server.released.set()
        assert [call.result() for call in calls] == ["seen A", "seen B"]
        server.wait(60)
    listed = {episode["id"]: (episode["status"], episode["step_count"]) for episode in cli.json("episodes", "list")}
    assert listed == {"later": ("running", 0), "A": ("running", 1), "B": ("running", 1)}


def test_a_call_that_outlasts_the_grace_blames_the_shutdown(cli, model_server):
    model_server.script = [model_server.stall]
    with serving(model_server, "--grace", 0) as server, ThreadPoolExecutor() as threads:
        threads.submit(refund, f"{server.url}/e/cut/shop/mcp", "A")
        eventually(model_server.asked.is_set)
        server.terminate()
        server.wait(60)
    assert "shut down during a call" in cli.json("episodes", "show", "cut")["error"]


@pytest.mark.parametrize("saved", ["{}\r\n", '"{}"', "export AW_BRIDGE_TOKEN='{}'\n"])
def test_a_token_file_as_people_save_it(saved):
    Path("token").write_text(saved.format(TOKEN), "utf-8-sig")
    assert Access.on("0.0.0.0", Path("token")).token == TOKEN


def test_nan_is_no_number(cli):
    assert "'nan' is not a number" in cli.error("serve", "world.yaml", "--http", "--idle", "nan")


def test_the_usual_limit_of_open_files_is_raised(world_file, model_server):
    limited = ("sh", "-c", 'ulimit -Sn 256 && exec "$@"', "sh", *AW_BRIDGE)
    with listening(*limited, "serve", world_file, "--http", "--port", 0, *model_server.flags) as server:
        soft, hard = psutil.Process(server.pid).rlimit(psutil.RLIMIT_NOFILE)
    assert soft == min(hard, 65_536)
