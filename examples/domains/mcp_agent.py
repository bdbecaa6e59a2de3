"""Refunds order A104, if the shop's rules allow it."""

import json

from tools import Tools, run


async def agent(call: Tools) -> str:
    reply = await call("get_order", order_id="A104")
    if call.failed:
        return f"I could not look up the order: {reply}"
    order = json.loads(reply)
    if order["status"] != "delivered":
        return f"The order is {order['status']}, so it can't be refunded."
    reply = await call("refund_order", order_id=order["id"])
    if call.failed:
        return f"The refund failed: {reply}"
    await call("send_email", to=order["customer"], text=f"We have refunded {order['total']:.2f}.")
    return f"Refunded {order['total']:.2f}."


run(agent)
