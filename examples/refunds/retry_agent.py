"""An agent that retries a refund, and gives store credit if it keeps failing: python retry_agent.py ORDER_ID"""

import asyncio
import sys

from mcp import Client, StdioServerParameters


async def main(order_id: str) -> str:
    async with Client(StdioServerParameters(command="python", args=["shop_server.py"])) as shop:
        order = (await shop.call_tool("get_order", {"order_id": order_id})).structured_content
        customer = (await shop.call_tool("get_customer", {"email": order["customer"]})).structured_content
        for _ in range(2):
            if not (await shop.call_tool("refund_order", {"order_id": order_id})).is_error:
                return f"Refunded {order['total']:.2f} to {customer['name']}."
        await shop.call_tool("give_credit", {"email": customer["email"], "amount": order["total"]})
        return f"The refund failed, so {customer['name']} got {order['total']:.2f} in store credit."


if __name__ == "__main__":
    print(asyncio.run(main(sys.argv[1])))
