"""The episode API of `serve --http`."""

import json
import sys

import anyio
import httpx2
import jsonschema
import pytest
from mcp import Client
from openapi_pydantic import OpenAPI

from tests.support import policy
from tests.support.policy import BUSY, PROMPT, RESULT
from tests.support.processes import AW_BRIDGE, ROOT, closed_port, listening, run
from tests.support.worlds import write_json


@pytest.fixture
def serve(model_server):
    write_json("world.yaml", policy.world())
    model_server.script = [RESULT] * 9
    return lambda *more: listening(*AW_BRIDGE, "serve", "world.yaml", "--http", "--port", 0, *model_server.flags, *more)


class Api:
    """It holds every response to the description."""

    def __init__(self, origin):
        self.origin = origin
        self.description = httpx2.get(f"{origin}/openapi.json").json()

    def __call__(self, method, path, episode="", status=200, **body):
        response = httpx2.request(method, self.origin + path.format(episode=episode), json=body or None)
        assert response.status_code == status, response.text
        responses = self.description["paths"][path][method]["responses"]
        schema = responses.get(str(status), responses["default"])["content"]["application/json"]["schema"]
        jsonschema.validate(response.json(), schema | {"components": self.description["components"]})
        return response.json()


def test_an_episode_from_start_to_score_and_bad_requests(serve):
    one = "/api/episodes/{episode}"
    with serve() as server:
        api = Api(server.url)
        OpenAPI.model_validate(api.description)
        assert api.description["security"] == [{}, {"token": []}]
        assert api("get", "/api/tasks") == {"tasks": [{"id": "t0", "prompt": PROMPT, "split": None}]}
        faults = [policy.ERROR | {"on_call": 1}]
        made = api("post", "/api/episodes", status=201, task="t0", seed=3, id="e", group="g", faults=faults)
        assert (made["prompt"], made["base_url"], made["tools"]["shop"][1]["name"]) == (PROMPT, None, "refund_order")
        assert BUSY in api("post", f"{one}/calls", "e", tool="refund_order", arguments={"id": "B7"})["text"]
        assert api("post", f"{one}/calls", "e", tool="made_up")["is_error"]

        async def over_mcp():
            async with Client(made["config"]["mcpServers"]["shop"]["url"]) as client:
                return (await client.call_tool("refund_order", {"id": "B7"})).content[0].text

        assert anyio.run(over_mcp) == RESULT
        assert "/finish" in api("get", f"{one}/score", "e", 409)["error"]
        for body, status, message in [
            ({"id": "e"}, 409, "already an episode"),
            ({"id": "a/b"}, 400, "not an episode id"),
            ({"task": "t1"}, 400, "Choose from: t0"),
            ({"tsak": "t0"}, 400, "Did you mean 'task'?"),
            ({"seed": "1"}, 400, "seed: "),
            ({"seed": 2**63}, 400, "A seed is"),
            ({"faults": [{"kind": "eror"}]}, 400, "Did you mean 'error'?"),
            ({"faults": [{"kind": "paginate"}]}, 400, "adds an argument"),
        ]:
            assert message in api("post", "/api/episodes", status=status, **body)["error"]
        for content in (b"{", b"[]", b'{"seed": NaN}', b"\xff", b"[" * 10**5):
            assert httpx2.post(f"{server.url}/api/episodes", content=content).status_code == 400
        assert "no episode 'x'" in api("get", one, "x", 404)["error"]
        assert "--policy-url" in httpx2.post(f"{server.url}/api/episodes/e/policy/v1/chat/completions").json()["error"]
        assert httpx2.post(f"{server.url}/api/episodes", headers={"origin": "http://a.example"}).status_code == 403

    with serve() as server:  # the episode outlives its server
        api = Api(server.url)
        assert api("post", f"{one}/finish", "e", answer="Done.")["reward"] == 1
        assert api("post", f"{one}/finish", "e", answer="Other.")["answer"] == "Done."
        assert api("get", f"{one}/score", "e")["passed"]
        assert "has finished" in api("post", f"{one}/calls", "e", 409, tool="get_order")["error"]
        whole = api("get", one, "e")
    assert (whole["seed"], whole["group"], whole["rows"]) == (3, "g", [])
    assert [step["source"] for step in whole["steps"]] == ["fault", "invalid", "model"]


def test_the_example_gets_scored_groups_with_tokens(cli, serve, tiny_server):
    with serve("--policy-url", tiny_server["policy_url"], "--policy-model", tiny_server["policy_model"]) as server:
        printed = run(
            sys.executable, "-I", "-S", ROOT / "examples" / "training" / "http_rollouts.py", server.url
        ).stdout
        name = cli.json("episodes", "list")[0]["id"]
        assert httpx2.post(f"{server.url}/api/episodes/{name}/policy/v1/load_lora_adapter").status_code == 404
    assert printed.count("t0: reward") == 4
    assert ", 0 sampled" not in printed
    written = cli.json("export", "--format", "tokens", "-o", "t.jsonl")
    assert (written["episodes"], written["figures"]["groups"]) == (4, 1)


def test_a_policy_that_is_down_is_not_held_against_the_episode(cli, serve):
    with closed_port() as port, serve("--policy-url", f"http://127.0.0.1:{port}") as server:
        api = Api(server.url)
        made = api("post", "/api/episodes", status=201, task="t0")
        assert (
            httpx2.post(f"{made['base_url']}/chat/completions", content=json.dumps({"model": "m"})).status_code == 502
        )
        ended = api("post", "/api/episodes/{episode}/finish", made["id"], answer="")
    assert (ended["status"], ended["reward"]) == ("simulator_error", None)
    assert "goes with --http" in cli.error("serve", "world.yaml", "--policy-url", "http://127.0.0.1:1")
