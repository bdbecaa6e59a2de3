"""An OpenAI-compatible server that answers with an order: python scripted_server.py LATENCY

It prints its URL. GET /v1/prompts gives the prompts that the model named `kept` has had since the last time.
"""

import asyncio
import json
import re
import socket
import sys
from typing import Any

from aiohttp import web

_CONNECTIONS = {
    "parameter_name": "id",
    "creating_tools": ["create_order", "refund_order"],
    "consuming_tools": ["get_order"],
}
_ID = re.compile(r"B\d+x\d+")
_prompts: list[str] = []


def _text(message: dict[str, Any]) -> str:
    content = message["content"]
    return content if isinstance(content, str) else "".join(part["text"] for part in content)


def _message(request: dict[str, Any]) -> dict[str, Any]:
    """In the form that each contestant asks for."""
    first, last = _text(request["messages"][0]), _text(request["messages"][-1])
    if "stateful_parameters" in last and not _ID.search(last):
        return {"content": json.dumps({"stateful_parameters": [_CONNECTIONS]})}
    order = {"id": (_ID.findall(last) or ["B0"])[-1], "status": "delivered", "items": ["spade", "rake"], "total": 99.5}
    if last.endswith("failed or succeeded?"):
        return {"content": "succeeded"}
    text = "{}" if "The action get_changes" in first else json.dumps(order)
    if request.get("tools"):
        function = {"name": request["tools"][0]["function"]["name"], "arguments": text}
        return {"tool_calls": [{"index": 0, "id": "1", "type": "function", "function": function}]}
    is_tagged = "<predicted_observation>" in first
    return {"content": f"<predicted_observation>\n{text}\n</predicted_observation>" if is_tagged else text}


async def chat(http: web.Request) -> web.Response:
    request = await http.json()
    if request["model"] == "kept":
        turns = [f"<{message['role']}>{_text(message)}" for message in request["messages"]]
        _prompts.append("".join([json.dumps(request["tools"]) if request.get("tools") else "", *turns]))
    message = {"role": "assistant", **_message(request)}
    await asyncio.sleep(float(sys.argv[1]))
    tokens = (http.content_length or 0) // 4
    usage = {"prompt_tokens": tokens, "completion_tokens": 30, "total_tokens": tokens + 30}
    choice = {"index": 0, "finish_reason": "tool_calls" if "tool_calls" in message else "stop"}
    reply = {"id": "1", "created": 1, "model": request["model"], "usage": usage}
    if not request.get("stream"):
        return web.json_response(reply | {"object": "chat.completion", "choices": [choice | {"message": message}]})
    chunk = reply | {"object": "chat.completion.chunk", "choices": [choice | {"delta": message}]}
    return web.Response(text=f"data: {json.dumps(chunk)}\n\ndata: [DONE]\n\n", content_type="text/event-stream")


async def models(http: web.Request) -> web.Response:
    return web.json_response({"data": [{"id": name, "max_model_len": 262_144} for name in ("scripted", "kept")]})


async def prompts(http: web.Request) -> web.Response:
    response = web.json_response(_prompts)
    _prompts.clear()
    return response


if __name__ == "__main__":
    app = web.Application(client_max_size=64 << 20)
    app.add_routes(
        [web.post("/v1/chat/completions", chat), web.get("/v1/models", models), web.get("/v1/prompts", prompts)]
    )
    listener = socket.create_server(("127.0.0.1", 0), backlog=4096)
    print(f"http://127.0.0.1:{listener.getsockname()[1]}/v1", flush=True)
    web.run_app(app, sock=listener, backlog=4096, print=None, access_log=None)
