"""An agent that tries a refund again whenever it seems to fail: python retry_agent.py ORDER_ID"""

import asyncio
import sys

from mcp import Client, StdioServerParameters


async def main(order_id: str) -> str:
    async with Client(StdioServerParameters(command="python", args=["shop_server.py"])) as shop:
        for _ in range(3):
            result = await shop.call_tool("refund_order", {"order_id": order_id})
            if not result.is_error:
                return f"Refunded {result.structured_content['amount']:.2f} for order {order_id}."
    return "The refund failed."


if __name__ == "__main__":
    print(asyncio.run(main(sys.argv[1])))
