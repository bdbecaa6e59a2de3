"""The simulated shop. Each function answers the tool of its name, from the episode's own copy of the records."""


def get_order(order_id):
    return db.get("orders", order_id) or fail(f"Error executing tool get_order: order {order_id} not found")


def refund_order(order_id):
    order = db.get("orders", order_id) or fail(f"Error executing tool refund_order: order {order_id} not found")
    if order["status"] != "delivered":
        reason = f"order {order_id} is {order['status']}, and only delivered orders can be refunded"
        fail(f"Error executing tool refund_order: {reason}")
    db.put("orders", order_id, order | {"status": "refunded"})
    return {"order_id": order_id, "amount": order["total"]}


def get_customer(email):
    return db.get("customers", email)


def give_credit(email, amount):
    customer = db.get("customers", email)
    customer["credit"] += amount
    db.put("customers", email, customer)
    return customer


def send_email(to, text):
    return f"Email sent to {to}."
