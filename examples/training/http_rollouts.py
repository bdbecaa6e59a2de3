"""A trainer's side of the HTTP API, with the standard library alone. It plays one group for each task.

aw-bridge serve world.yaml --http --policy-url http://127.0.0.1:8000/v1 --policy-model MODEL
python http_rollouts.py http://127.0.0.1:8765
"""

import json
import os
import random
import sys
import urllib.request
from statistics import fmean
from typing import Any

GROUP_SIZE, MOST_TURNS = 4, 6


def ask(url: str, body: dict | None = None) -> Any:
    data = None if body is None else json.dumps(body).encode()
    headers = {"content-type": "application/json"}
    if token := os.environ.get("AW_BRIDGE_TOKEN"):
        headers["authorization"] = f"Bearer {token}"
    with urllib.request.urlopen(urllib.request.Request(url, data, headers)) as response:
        return json.load(response)


def play(origin: str, task: str, seed: int) -> dict:
    episode = ask(f"{origin}/api/episodes", {"task": task, "seed": seed, "group": f"{task}-{seed}"})
    url = f"{origin}/api/episodes/{episode['id']}"
    functions = [
        {"name": tool["name"], "description": tool.get("description", ""), "parameters": tool["inputSchema"]}
        for listed in episode["tools"].values()
        for tool in listed
    ]
    tools = [{"type": "function", "function": function} for function in functions]
    messages, status = [{"role": "user", "content": episode["prompt"]}], "truncated"
    for _ in range(MOST_TURNS):
        request = {"model": "policy", "messages": messages, "tools": tools, "max_tokens": 128}
        messages.append(reply := ask(f"{episode['base_url']}/chat/completions", request)["choices"][0]["message"])
        if not reply.get("tool_calls"):
            status = "completed"
            break
        for call in reply["tool_calls"]:
            made = {"tool": call["function"]["name"], "arguments": json.loads(call["function"]["arguments"])}
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": ask(f"{url}/calls", made)["text"]})
    ask(f"{url}/finish", {"status": status})
    return ask(url)


def main(origin: str) -> None:
    for task in ask(f"{origin}/api/tasks")["tasks"]:
        seed = random.getrandbits(31)
        group = [play(origin, task["id"], seed) for _ in range(GROUP_SIZE)]
        scored = [episode for episode in group if episode["reward"] is not None]
        for episode in scored:
            advantage = episode["reward"] - fmean(other["reward"] for other in scored)
            sampled = sum(sum(row["loss_mask"]) for row in episode["rows"])
            print(f"{task['id']}: reward {episode['reward']:.2f}, advantage {advantage:+.2f}, {sampled} sampled tokens")


if __name__ == "__main__":
    main(sys.argv[1].rstrip("/"))
