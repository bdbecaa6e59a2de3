"""`serve --protocol`, and its data rows. tests/interop/test_trainers.py has the trainers' own clients."""

import json
import math
import os
import time

import httpx2
import pytest
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from aw_bridge.engine.world.flat_tools import FlatTools
from aw_bridge.engine.world.world import World
from tests.support.model_server import Raw
from tests.support.trainers import TALK, desk, rows, served

TOKEN = "a-token-of-enough-length"


def said(text, *items):
    return {"response": {"output": [*items, {"type": "message", "content": [{"type": "output_text", "text": text}]}]}}


def statuses(cli):
    return [(each["status"], each["reward"]) for each in cli.json("episodes", "list")]


def test_flat_names_are_unique_and_valid_whatever_the_servers_call_their_tools():
    servers = {"a": ["x", "a_x", "submit", "p.q", "p_q", "l" * 70, "l" * 71], "b": ["x", "y"]}
    world = World(servers={name: {"tools": [{"name": tool} for tool in tools]} for name, tools in servers.items()})
    assert list(FlatTools(world, ["submit"]).owners) == [
        *("a_x_2", "a_x", "a_submit", "p_q_2", "p_q", "l" * 64, "l" * 62 + "_2", "b_x", "y")
    ]


def test_rows_leave_out_the_test_split_and_refuse_what_cannot_be_trained(cli):
    desk()
    written = rows(cli, "nemo-gym", "--seeds", 2)
    assert ([row["task"] for row in written], len({row["seed"] for row in written})) == (["refund", "other"] * 2, 4)
    assert "refunds" not in json.dumps(written)
    assert [row["task"] for row in rows(cli, "openenv", "--split", "test")] == ["held-out"]
    export = "export", "--world", "world.yaml", "--format"
    assert "would be lost" in cli.error(*export, "openenv", "-o", "shop.py", "--force")
    desk(TALK)
    assert "--protocol openenv" in cli.error(*export, "nemo-gym", "-o", "new.jsonl")
    desk({"id": "free", "prompt": "Hi."})
    assert "has no checks" in cli.error(*export, "openenv", "-o", "new.jsonl")
    assert "needs --world" in cli.error("export", "--format", "openenv", "-o", "new.jsonl")


def test_nemo_gym_sessions_are_apart_and_a_policy_cannot_cheat(cli, model_server):
    desk()
    row, other = rows(cli, "nemo-gym")
    desk(TALK)
    with served(model_server, "--protocol", "nemo-gym", "--max-steps", 5) as http:

        def play(*calls, seed=row, verify=None):
            http.cookies.clear()
            assert http.post("/seed_session", json=seed).status_code == 200
            return [http.post(f"/{name}", content=body) for name, body in calls], http.post(
                "/verify", json=verify or row | said("99")
            )

        assert "/seed_session" in http.post("/refund_order", json={}).json()["error"]
        refund = "refund_order", '{"id": "B7"}'
        results, verified = play(("refund_order", "{"), ("api/episodes", "{}"), ("shop_verify", '{"id": "1"}'), refund)
        assert [each.status_code for each in results] == [200] * 4
        assert [each.text for each in results[1:]] == ["Unknown tool: api/episodes", "Verified.", "Refunded 99."]
        assert verified.json().items() >= (row | {"reward": 1, "passed": True}).items()
        assert http.post("/verify", json=row | said("no")).json()["reward"] == 1
        assert play(refund, refund)[1].json()["reward"] == 0.5
        assert play(refund, *[("shop_verify", "{}")] * 5)[1].json()["reward"] == 0
        for name in ("seed_session", "./seed%5Fsession?", "x/../seed_session"):
            assert (
                play(refund, verify=row | said("99", {"type": "function_call", "name": name}))[1].json()["reward"] == 0
            )
        for name, body in (("close_session", "{}"), ("verify", json.dumps(said("99")))):
            called = {"type": "function_call", "name": name}
            assert play(refund, (name, body), verify=row | said("99", called))[1].json()["reward"] == 0
        made_up = {"type": "function_call", "name": "verify_user", "logprob": -math.inf}
        [_, metrics], _ = play(refund, ("metrics", "{}"), verify=row | said("99"))
        assert metrics.text == "Unknown tool: metrics"
        assert http.post("/verify", content=json.dumps(row | said("99", made_up))).json()["reward"] == 1
        cut_off = {"response": {"output": [*said("99")["response"]["output"], {"type": "function_call_output"}]}}
        assert play(refund, verify=row | cut_off)[1].json()["reward"] == 0
        assert play(refund, verify=other | said("99"))[1].status_code == 409
        model_server.script = [Raw(400)] * 9
        [failed], verified = play(("guess", '{"id": "1"}'))
        assert (failed.status_code, verified.status_code, "127.0.0.1" in failed.text + verified.text) == (
            503,
            503,
            False,
        )
        for bad, words in (({"task": "talk"}, "has a `user`"), ({}, "no `task`"), (row | {"seed": "x"}, "seed: ")):
            assert words in http.post("/seed_session", json=bad).json()["error"]

        named, never = {"resources_session_id": "s/1"}, {"resources_session_id": "s/2"}
        for _ in range(2):
            assert http.post("/seed_session", json=named | {"task_data": row}).json() == named
        for session in (named, named, never):
            assert http.post("/close_session", json=session).json() == session
            assert http.post("/seed_session", json=session | {"task_data": row}).status_code == 409
    assert statuses(cli)[-1] == ("simulator_error", None)


def test_an_abandoned_session_ends_with_no_reward_also_after_a_restart(cli, model_server):
    desk()
    with served(model_server, "--protocol", "nemo-gym") as http:
        cookies = http.post("/seed_session", json={"task": "refund"}).cookies
    with served(model_server, "--protocol", "nemo-gym", "--idle", 0.2) as http:
        while not cli.json("episodes", "list")[0]["finished"]:
            time.sleep(0.1)
        http.cookies = dict(cookies)
        assert [http.post(path, json=said("99")).status_code for path in ("/refund_order", "/verify")] == [409, 503]
    assert "abandoned" in cli.json("episodes", "list")[0]["error"]


def test_a_call_that_the_policy_never_heard_back_from_leaves_no_reward(cli, model_server):
    desk()
    with served(model_server, "--protocol", "nemo-gym") as http:
        http.post("/seed_session", json={"task": "refund"})
        model_server.script = [model_server.stall]
        with pytest.raises(httpx2.TimeoutException):
            http.post("/guess", json={"id": "1"}, timeout=1)
        assert http.post("/verify", json=said("No.")).status_code == 503
        slow = [{"kind": "latency", "seconds": 60}]
        http.post("/seed_session", json={"task": "refund", "faults": slow})
        with pytest.raises(httpx2.TimeoutException):
            http.post("/refund_order", json={"id": "B7"}, timeout=2)
        assert http.post("/verify", json=said("99")).json()["reward"] == 1
        cookies = http.post("/seed_session", json={"task": "refund"}).cookies
    with served(model_server, "--protocol", "nemo-gym") as http:
        http.cookies = dict(cookies)
        assert http.post("/verify", json=said("No.")).status_code == 503
    gave_up, _, restarted = (each["error"] for each in cli.json("episodes", "list"))
    assert ("gave up" in gave_up, "restarted" in restarted) == (True, True)


class Socket:
    def __init__(self, socket):
        self.socket = socket

    def __call__(self, kind, **data):
        self.socket.send(json.dumps({"type": kind, "data": data}))
        return json.loads(self.socket.recv())["data"]

    def call(self, name, arguments):
        return self("step", type="call_tool", tool_name=name, arguments=arguments)


def test_openenv_holds_a_conversation_and_gives_no_reward_for_our_failures(cli, model_server):
    desk(TALK)
    with (
        served(model_server, "--protocol", "openenv") as http,
        connect(f"ws://{http.base_url.netloc.decode()}/ws") as ws,
    ):
        ask = Socket(ws)
        assert ask.call("verify", {})["code"] == "SESSION_ERROR"
        assert "Did you mean 'task'" in ask("reset", tsak="talk")["message"]
        assert (ask("jump")["code"], ask("step", type="jump")["code"]) == ("UNKNOWN_TYPE", "VALIDATION_ERROR")
        ws.send("{")
        assert json.loads(ws.recv())["data"]["code"] == "INVALID_JSON"
        assert ask("reset", task="talk")["observation"]["prompt"] == "Refund order B7."
        asked = ask.call("submit", {"answer": "Sure?"})
        assert (asked["observation"]["result"]["data"], asked["done"]) == ("yes", False)
        assert [ask.call(*bad)["observation"]["error"] is None for bad in (("submit", {}), ("verify", {}))] == [
            False
        ] * 2
        ask.call("refund_order", '{"id": "B7"}')
        assert [ask.call("submit", {"answer": "99"}).get(key) for key in ("reward", "code")] == [1, "SESSION_ERROR"]
        ask("reset", task="refund", max_steps=1)
        assert [ask.call("refund_order", {"id": "B7"})["done"] for _ in range(2)] == [False, True]
        assert ask.call("submit", {"answer": "99"}).items() >= {"done": True, "reward": 0}.items()
        ask("reset", task="refund", max_steps=1)
        assert [ask.call("submit", {"text": "99"})["done"] for _ in range(2)] == [False, True]
        ask("reset", task="refund")
        model_server.script = [Raw(400)] * 9
        failed = ask.call("guess", {"id": "1"})
        assert (failed["code"], "127.0.0.1" in failed["message"]) == ("EXECUTION_ERROR", False)
        assert "held-out" not in {ask("reset", seed=seed)["observation"]["task"] for seed in range(12)}
    assert statuses(cli) == [("completed", 1), *[("truncated", 0)] * 2, *[("simulator_error", None)] * 13]
    assert all(each["finished"] for each in cli.json("episodes", "list"))


def test_openenv_rollouts_that_share_a_name_share_no_state(model_server):
    desk()
    with served(model_server, "--protocol", "openenv") as http:
        url = f"ws://{http.base_url.netloc.decode()}/ws"
        with connect(url) as one, connect(url) as other:
            both = Socket(one), Socket(other)
            for ask in both:
                ask("reset", task="refund", seed=1, episode_id="row7")
                ask.call("refund_order", {"id": "B7"})
            assert [ask("state") for ask in both] == [{"episode_id": "row7", "step_count": 1}] * 2
            assert [ask.call("submit", {"answer": "99"})["reward"] for ask in both] == [1, 1]


def test_the_token_and_the_origin_guard_both_protocols(cli, model_server):
    desk()
    serve = "serve", "world.yaml", "--protocol", "openenv"
    assert "needs a token" in cli.error(*serve, "--http", "--host", "0.0.0.0", "--port", 0, *model_server.flags)
    assert "go with --http" in cli.error(*serve)
    env, headers = os.environ | {"AW_BRIDGE_TOKEN": TOKEN}, {"authorization": f"Bearer {TOKEN}"}
    with served(model_server, "--protocol", "nemo-gym", env=env) as http:
        assert http.post("/seed_session", json={"task": "refund"}, headers=headers).status_code == 200
        assert [http.post(path, json={}).status_code for path in ("/seed_session", "/refund_order")] == [401, 401]
    with served(model_server, "--protocol", "openenv", env=env) as http:
        url = f"ws://{http.base_url.netloc.decode()}/ws"
        for more in ({}, {"additional_headers": headers, "origin": "http://a.example"}):
            with pytest.raises(InvalidStatus, match=r"HTTP 40[13]"), connect(url, **more):
                pass
        with connect(url, additional_headers=headers) as ws:
            assert Socket(ws)("state") == {"episode_id": None, "step_count": 0}
        assert httpx2.get(f"{http.base_url}/health").status_code == 200
