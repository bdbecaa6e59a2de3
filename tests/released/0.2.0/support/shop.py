"""The shop's tools, as a program of world.yaml. The sandbox gives it `db` and `fail`."""
# ruff: noqa: F821


def get_order(order_id):
    order = db.get("orders", order_id)
    if order is None:
        fail(f"order {order_id} not found")
    return order


def refund_order(order_id):
    order = get_order(order_id)
    if order["status"] != "delivered":
        fail("only delivered orders can be refunded")
    db.put("orders", order_id, order | {"status": "refunded"})
    return {"order_id": order_id, "amount": order["total"]}
