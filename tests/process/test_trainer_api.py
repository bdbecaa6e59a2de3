"""The episode API, as a trainer needs it."""

from concurrent.futures import ThreadPoolExecutor

import httpx2
import pytest

from tests.support.model_server import Raw
from tests.support.service import ACCEPT, call_of, text_in
from tests.support.trainers import ONCE, TALK, desk, served

B7 = {"tool": "refund_order", "arguments": {"id": "B7"}}


def poster(http):
    def post(path, status=200, **body):
        response = http.post(f"/api/episodes{path}", json=body)
        assert response.status_code == status, response.text
        return response.json()

    return post


def test_a_request_with_an_id_is_safe_to_repeat_also_at_once_and_after_a_restart(model_server):
    desk()
    with served(model_server) as http:
        post = poster(http)
        assert post("", 201, id="e", task="refund") == post("", 201, id="e", task="refund")
        for other in ({"task": "other"}, {"task": "refund", "seed": 2**40}, {"task": "refund", "max_steps": 3}):
            post("", 409, id="e", **other)
        with ThreadPoolExecutor(8) as pool:
            results = list(pool.map(lambda _: post("/e/calls", id="1", **B7), range(8)))
        assert "another call" in post("/e/calls", 409, id="1", tool="refund_order", arguments={"id": "C1"})["error"]
    with served(model_server) as http:
        post = poster(http)
        results.append(post("/e/calls", id="1", tool="refund_order", arguments='{"id": "B7"}'))
        ended = post("/e/finish", answer="99")
        results.append(post("/e/calls", id="1", **B7))
        post("", 409, id="e", task="refund")
    assert (ended["reward"], ended["step_count"], results) == (1, 1, [results[0]] * 10)


def test_malformed_calls_are_steps_and_the_limit_truncates_with_verdicts(model_server):
    desk()
    with served(model_server) as http:
        post = poster(http)
        names = [each["function"]["name"] for each in post("", 201, id="e", task="refund", max_steps=6)["functions"]]
        assert names == ["refund_order", "shop_verify", "the_bank_verify", "guess"]
        malformed = [post("/e/calls", tool="refund_order", arguments=each) for each in ('{"id": "B7', "[1]", [1], "")]
        assert [(each["is_error"], each["done"]) for each in malformed] == [(True, False)] * 4
        assert '{"id": "B7' in malformed[0]["text"]
        assert post("/e/calls", tool="shop_verify", arguments={"id": "x"})["text"] == "Verified."
        assert post("/e/calls", **B7)["done"]
        post("/e/fork", 201, id="in-time")
        assert post("/in-time/finish", answer="99")["reward"] == 1
        over = post("/e/calls", **B7)
        whole = http.get("/api/episodes/e").json()
        url = post("", 201, id="mcp", task="refund", max_steps=1)["config"]["mcpServers"]["shop"]["url"]
        for _ in range(2):
            http.post(url, json=call_of("refund_order", id="B7"), headers=ACCEPT)
        assert post("/mcp/finish", answer="99").items() >= {"status": "truncated", "reward": 0}.items()
    assert (over["is_error"], over["done"], whole["status"], whole["reward"]) == (True, True, "truncated", 0)
    assert [verdict["passed"] for verdict in whole["checks"]] == [True, False]
    assert [step["source"] for step in whole["steps"]] == ["invalid"] * 4 + ["program"] * 2


def test_fork_state_and_delete_with_a_task_from_the_request(cli, model_server):
    desk()
    task = {
        "prompt": "Refund D2.",
        "state": {"records": {"orders": {"D2": {"refunds": 0}}}},
        "checks": [ONCE | {"key": "D2"}],
    }
    with served(model_server) as http:
        post = poster(http)
        assert post("", 201, id="e", task=task) == post("", 201, id="e", task=task)
        post("", 409, id="e", task=task | {"prompt": "Other."})
        post("/e/calls", tool="refund_order", arguments={"id": "D2"})
        assert post("/e/fork", 201, id="f", at=0) == post("/e/fork", 201, id="f", at=0)
        post("/e/fork", 409, id="f", at=1)
        states = [http.get(f"/api/episodes/{path}").json() for path in ("e/state", "f/state", "f/state?changed=true")]
        assert [state["records"]["orders"] for state in states] == [{"D2": {"refunds": 1}}, {"D2": {"refunds": 0}}, {}]
        assert (states[0]["files"], states[0]["step_count"], states[0]["done"]) == ({"/notes.txt": "Hi."}, 1, False)
        assert [post(f"/{name}/finish")["reward"] for name in "ef"] == [1, 0]
        assert http.delete("/api/episodes/f").json() == {"deleted": "f"}
        assert [http.get("/api/episodes/f").status_code, http.delete("/api/episodes/f").status_code] == [404, 404]
        post("", 201, id="plain", task="refund")
        for bad, words in (
            ({"checks": [{"kind": "python", "function": "shop.py:verify"}]}, "never trusted with code"),
            ({"state": {"folders": {"/x": "."}}}, "state.folders"),
            ({"checks": [{"kind": "called", "tool": "refnd_order"}]}, "refund_order"),
            ({"checks": [{"kind": "judge", "rubric": "Polite."}]}, "--judge"),
            ({"promt": "Hi."}, "Did you mean 'prompt'"),
        ):
            assert words in post("", 400, task=bad)["error"]
        leak = post("", 201, task={"state": {"records": {"t": "shop.py"}, "files": {"/a": "shop.py"}}})["id"]
        assert "def refund" not in http.get(f"/api/episodes/{leak}/state").text
    cli("episodes", "delete", "plain", leak)
    assert "D2" in cli("episodes", "show", "e").out
    cli("episodes", "save", "e", "-o", "e.replay.json")


def test_a_simulator_error_is_marked_and_names_no_address(model_server):
    desk()
    with served(model_server) as http:
        post = poster(http)
        model_server.script = [Raw(400, "gpu1.internal:8000 refused")] * 9
        url = post("", 201, id="e", task="refund")["config"]["mcpServers"]["the.bank"]["url"]
        failed, later = post("/e/calls", tool="guess", arguments={"id": "1"}), post("/e/calls", **B7)
        over_mcp = http.post(url, json=call_of("guess", id="2"), headers=ACCEPT)
        ended = post("/e/finish", answer="99")
    assert [(each["simulator_error"], each["done"]) for each in (failed, later)] == [(True, True)] * 2
    assert ("simulator error" in text_in(over_mcp), "gpu1" in text_in(over_mcp)) == (True, False)
    assert ("127.0.0.1" in f"{failed}{text_in(over_mcp)}", "127.0.0.1" in ended["error"]) == (False, True)
    assert (ended["status"], ended["reward"]) == ("simulator_error", None)


def test_a_conversation_and_query_parameters(model_server):
    desk(TALK)
    with served(model_server) as http:
        post = poster(http)
        assert post("", 201, id="e", task="talk")["has_user"]
        assert [post("/e/replies", text="Sure?", number=1)["text"] for _ in range(2)] == ["yes"] * 2
        post("/e/replies", 409, text="Other.", number=1), post("/e/replies", 409, text="Sure?", number=3)
        post("/e/calls", **B7)
        assert [post("/e/replies", text=text)["done"] for text in ("Refunded 99.", "Sure? 99.")] == [True, True]
        assert post("/e/finish")["reward"] == 1
        post("/e/fork", 201, id="before-the-answer")
        assert post("/before-the-answer/finish")["reward"] < 1
        assert [task["id"] for task in http.get("/api/tasks?split=test").json()["tasks"]] == ["held-out"]
        for query, words in (
            ("tasks?splt=test", "Did you mean 'split'"),
            ("tasks?split=dev", "split: "),
            ("episodes/e?x=1", "takes none"),
        ):
            response = http.get(f"/api/{query}")
            assert (response.status_code, words in response.json()["error"]) == (400, True)


def test_a_fork_keeps_the_ids_of_its_calls_and_only_the_same_request_gets_it_again(model_server):
    desk()
    with served(model_server) as http:
        post = poster(http)
        post("", 201, id="e", task="refund", group="g")
        post("/e/calls", id="1", **B7)
        assert post("/e/fork", 201, id="f", group="forks")["group"] == "forks"
        for path in ("e", "f"):
            post(f"/{path}/calls", id="1", **B7)
            post(f"/{path}/calls", id="2", tool="shop_verify", arguments={"id": "x"})
        for same in ({}, {"at": 1}):
            assert post("/e/fork", 201, id="f", group="forks", **same)["step_count"] == 2
        for other in ({"at": 2}, {"seed": 2**40}, {"group": None}):
            post("/e/fork", 409, id="f", **{"group": "forks"} | other)
        post("", 409, id="f", task="refund", group="forks")
        assert post("/f/finish", answer="99")["reward"] == 1


def test_a_turn_or_a_result_that_is_lost_leaves_no_reward(model_server):
    desk(TALK | {"user": {"goal": "Get your money back."}})
    with served(model_server) as http:
        assert "--user-model" in poster(http)("", 400, task="talk")["error"]
    user = "--user-model", model_server.flags[1], "--user-url", model_server.url
    with served(model_server, *user, "--grace", 0) as http:
        post = poster(http)
        for name, path, body in (
            ("call", "calls", {"tool": "guess", "arguments": {"id": "1"}}),
            ("turn", "replies", {"text": "Sure?", "number": 1}),
        ):
            post("", 201, id=name, task="talk")
            model_server.script = [model_server.stall]
            with pytest.raises(httpx2.TimeoutException):
                http.post(f"/api/episodes/{name}/{path}", json=body, timeout=1)
        assert post("/call/finish")["reward"] is None
    with served(model_server, *user) as http:
        post = poster(http)
        assert post("/turn/replies", text="Sure?", number=1) == {"text": None, "done": True, "simulator_error": True}
        assert post("/turn/finish")["reward"] is None
