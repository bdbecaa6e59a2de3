"""The agent: a plain loop that makes the policy's tool calls until the policy answers in words."""

import json
from typing import Any

import aiohttp

from aw_bridge import Assignment

LIMITS = {"max_steps": 6, "max_tokens": 32}


async def agent(assignment: Assignment) -> str:
    functions = [
        {"name": tool["name"], "description": tool["description"], "parameters": tool["inputSchema"]}
        for tool in assignment.tools["desk"]
    ]
    messages: list[dict[str, Any]] = [{"role": "user", "content": assignment.prompt}]
    tools = [{"type": "function", "function": function} for function in functions]
    request = {"model": "policy", "messages": messages, "tools": tools}
    async with aiohttp.ClientSession(raise_for_status=True) as http:
        while True:
            async with http.post(f"{assignment.base_url}/chat/completions", json=request) as response:
                message = (await response.json())["choices"][0]["message"]
            if not message.get("tool_calls"):
                return message["content"] or ""
            messages.append(message)
            for call in message["tool_calls"]:
                step = await assignment.call(
                    "desk", call["function"]["name"], json.loads(call["function"]["arguments"])
                )
                messages.append({"role": "tool", "tool_call_id": call["id"], "content": step.text})
