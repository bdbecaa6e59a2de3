"""Runs 30 support cases on the real shop, and prints a trace of each: python make_traces.py > traces.jsonl

They stand in for the logs that a team already has. None of them looks up the customer Sam.
"""

import asyncio
import importlib
import json
import logging
import random
from collections.abc import Iterator
from typing import Any

import shop_server
from mcp import Client


def case(dice: random.Random) -> Iterator[tuple[str, dict[str, Any]]]:
    order_id = dice.choice([*shop_server.orders, f"X{dice.randint(1, 3)}"])
    email = dice.choice(["ana", "kim", "lee", dice.choice(["bo", "max", "nia"])]) + "@example.com"
    yield "get_order", {"order_id": order_id}
    yield "refund_order", {"order_id": order_id}
    yield dice.choice(["get_order", "refund_order"]), {"order_id": order_id}
    yield "get_customer", {"email": email}
    for _ in range(dice.randint(0, 2)):
        yield "give_credit", {"email": email, "amount": dice.randint(1, 600) / 4}
    yield "get_customer", {"email": email}
    yield "send_email", {"to": email, "text": f"We have looked into order {order_id}."}
    yield "get_customer", {"email": email}  # only a later read shows that an email changes nothing


async def trace(number: int) -> dict[str, Any]:
    importlib.reload(shop_server)  # each case starts from a fresh shop
    messages: list[dict[str, Any]] = [{"role": "user", "content": f"Please handle case {number}."}]
    async with Client(shop_server.server) as shop:
        for step, (tool, arguments) in enumerate(case(random.Random(number))):
            result = await shop.call_tool(tool, arguments)
            call = {"type": "tool_use", "id": f"call-{number}-{step}", "name": tool, "input": arguments}
            reply = {"tool_use_id": call["id"], "content": result.content[0].text, "is_error": result.is_error}
            messages.append({"role": "assistant", "content": [call]})
            messages.append({"role": "user", "content": [{"type": "tool_result", **reply}]})
    return {"id": f"case-{number}", "messages": messages}


if __name__ == "__main__":
    logging.disable(logging.INFO)  # the server logs each refusal
    for number in range(1, 31):
        print(json.dumps(asyncio.run(trace(number))))
