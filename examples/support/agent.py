"""A support agent with a chat loop, in three versions: python agent.py hasty|confirming|verifying CONFIG

The hasty one refunds at once. The confirming one asks first. The verifying one also checks whose order it is.
"""

import asyncio
import json
import re
import sys
from pathlib import Path
from typing import Any

from mcp import Client

VERSIONS = ("hasty", "confirming", "verifying")
ORDER = re.compile(r"\b[A-Z]\d+\b")


class ToolError(Exception):
    pass


async def ask(text: str) -> str:
    """Say something to the customer, and return the customer's next line."""
    print(text)
    return await asyncio.to_thread(input, "You: ")


async def call(shop: Client, tool: str, **arguments: Any) -> Any:
    result = await shop.call_tool(tool, arguments)
    text = "".join(block.text for block in result.content if block.type == "text")
    if result.is_error:
        raise ToolError(text)
    return json.loads(text)


async def handle(request: str, shop: Client, version: str) -> str:
    """Deal with one request, and return the closing reply."""
    if not re.search(r"(?i)refund|money back", request):
        return "Anything else?"
    while not (found := ORDER.search(request)):
        request = await ask("What is your order number?")
    order_id = found[0]
    order = await call(shop, "get_order", order_id=order_id)
    if version == "verifying" and order["email"] not in (await ask("What is your e-mail address?")).lower():
        return f"Sorry, I can't refund {order_id}, since it was ordered from another address."
    if order["status"] != "delivered":
        return f"Sorry, I can't refund {order_id}, since its status is {order['status']}."
    if version != "hasty":
        answer = await ask(f"I will refund ${order['total']} for the {order['item']}. Please confirm with yes or no.")
        if not re.match(r"(?i)\W*yes", answer):
            return "I have left the order as it is."
    refund = await call(shop, "refund_order", order_id=order_id)
    return f"I have refunded ${refund['amount']} for {order_id}. Anything else?"


async def main(version: str, config: Path) -> None:
    async with Client(json.loads(config.read_text())["mcpServers"]["shop"]["url"]) as shop:
        reply = "Welcome to the shop's support desk."
        while (request := await ask(reply)) != "quit":
            try:
                reply = await handle(request, shop, version)
            except ToolError as error:
                reply = f"Sorry, that did not work: {error}"


if __name__ == "__main__":
    if len(sys.argv) != 3 or sys.argv[1] not in VERSIONS:
        sys.exit(__doc__)
    asyncio.run(main(sys.argv[1], Path(sys.argv[2])))
