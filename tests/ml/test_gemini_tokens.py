"""An agent on Gemini's API as a rollout, on a real model."""

import aiohttp
import pytest

import aw_bridge
from aw_bridge.testing import ScriptedModel
from tests.support import policy
from tests.support.processes import closed_port


@pytest.mark.anyio
async def test_an_agent_on_geminis_api_gets_one_row(tiny_server):
    async def agent(assignment):
        declared = [{"name": tool["name"], "parametersJsonSchema": tool["inputSchema"]} for tool in policy.TOOLS]
        contents = [{"role": "user", "parts": [{"text": assignment.prompt}]}]
        request = {"contents": contents, "tools": [{"functionDeclarations": declared}]}
        async with aiohttp.ClientSession(raise_for_status=True) as http:
            for _ in range(2):
                async with http.post(url, json=request) as response:
                    contents.append((await response.json())["candidates"][0]["content"])
                if call := contents[-1]["parts"][-1].get("functionCall"):
                    step = await assignment.call("shop", call["name"], call["args"])
                    result = {"name": call["name"], "response": {"result": step.text}}
                    contents.append({"role": "user", "parts": [{"functionResponse": result}]})

    with closed_port() as port:
        url = f"http://127.0.0.1:{port}/v1beta/models/gemini-2.5-flash:generateContent"
        how = {"group_size": 1, "seed": 1, "max_tokens": 40, "model": ScriptedModel(lambda request: policy.RESULT)}
        [one] = await aw_bridge.rollout(policy.world(), agent, **how, **tiny_server)
    assert [row.turns for row in one.rows] == [2]
