"""A program for the retail server of tau-bench.

A model wrote it from the tools' descriptions and from recorded training episodes. Where those did not show how the
server words a refusal, it hands the call to the world model.
"""

import re


def _row(table, key, name):
    row = db.get(table, key)
    if row is None:
        fail(f"Error: {name} not found")
    return row


def _order_with(status, order_id, action):
    order = _row("orders", order_id, "order")
    if order["status"] != status:
        fail(f"Error: non-{status} order cannot be {action}")
    return order


def _saved(order):
    db.put("orders", order["order_id"], order)
    return order


def _payment_method(order, method_id):
    return db.get("users", order["user_id"])["payment_methods"].get(method_id) or predict()


def _can_pay(method, amount):
    return method["source"] != "gift_card" or method["balance"] >= amount


def _transact(order, kind, amount, method_id):
    order["payment_history"].append({"transaction_type": kind, "amount": amount, "payment_method_id": method_id})
    user = db.get("users", order["user_id"])
    method = user["payment_methods"][method_id]
    if method["source"] == "gift_card":
        method["balance"] = round(method["balance"] + (amount if kind == "refund" else -amount), 2)
        db.put("users", order["user_id"], user)


def _items(order, item_ids):
    """The order's line for each id. An id that is given twice takes two lines."""
    free, found = list(range(len(order["items"]))), []
    for item_id in item_ids:
        places = [at for at in free if order["items"][at]["item_id"] == item_id] or predict()
        free.remove(places[0])
        found.append(order["items"][places[0]])
    return found


def _replacements(order, item_ids, new_item_ids):
    """Each line with the variant that replaces it, and how much more they cost."""
    if len(item_ids) != len(new_item_ids):
        predict()
    pairs, difference = [], 0
    for item, new_id in zip(_items(order, item_ids), new_item_ids, strict=True):
        variant = db.get("products", item["product_id"])["variants"].get(new_id)
        if not (variant and variant["available"]):
            predict()
        pairs.append((item, variant))
        difference += variant["price"] - item["price"]
    return pairs, difference


def _address(address1, address2, city, state, country, zip):
    return {"address1": address1, "address2": address2, "city": city, "state": state, "country": country, "zip": zip}


def _sum(tokens):
    value = _product(tokens)
    while tokens and tokens[0] in "+-":
        value = value + _product(tokens) if tokens.pop(0) == "+" else value - _product(tokens)
    return value


def _product(tokens):
    value = _factor(tokens)
    while tokens and tokens[0] in "*/":
        value = value * _factor(tokens) if tokens.pop(0) == "*" else value / _factor(tokens)
    return value


def _factor(tokens):
    token = tokens.pop(0)
    if token == "-":
        return -_factor(tokens)
    if token != "(":
        return float(token)
    value = _sum(tokens)
    return value if tokens.pop(0) == ")" else predict()


def calculate(expression):
    tokens = re.findall(r"[0-9.]+|\S", expression)
    try:
        value = _sum(tokens)
    except (IndexError, ValueError, ZeroDivisionError):
        predict()
    return predict() if tokens else str(round(value, 2))


def find_user_id_by_email(email):
    return _first_user({"email": email})


def find_user_id_by_name_zip(first_name, last_name, zip):
    return _first_user({"name.first_name": first_name, "name.last_name": last_name, "address.zip": zip})


def _first_user(where):
    found = list(db.find("users", where))
    return found[0] if found else fail("Error: user not found")


def get_order_details(order_id):
    return _row("orders", order_id, "order")


def get_product_details(product_id):
    return _row("products", product_id, "product")


def get_user_details(user_id):
    return _row("users", user_id, "user")


def list_all_product_types():
    return dict(sorted((product["name"], key) for key, product in db.find("products").items()))


def cancel_pending_order(order_id, reason):
    order = _order_with("pending", order_id, "cancelled")
    for payment in list(order["payment_history"]):
        _transact(order, "refund", payment["amount"], payment["payment_method_id"])
    return _saved(order | {"status": "cancelled", "cancel_reason": reason})


def exchange_delivered_order_items(order_id, item_ids, new_item_ids, payment_method_id):
    order = _order_with("delivered", order_id, "exchanged")
    difference = round(_replacements(order, item_ids, new_item_ids)[1], 2)
    if not _can_pay(_payment_method(order, payment_method_id), difference):
        fail("Error: insufficient gift card balance to pay for the price difference")
    order["status"] = "exchange requested"
    order["exchange_items"] = sorted(item_ids)
    order["exchange_new_items"] = sorted(new_item_ids)
    order["exchange_payment_method_id"] = payment_method_id
    order["exchange_price_difference"] = difference
    return _saved(order)


def return_delivered_order_items(order_id, item_ids, payment_method_id):
    order = _order_with("delivered", order_id, "returned")
    is_original = payment_method_id == order["payment_history"][0]["payment_method_id"]
    if _payment_method(order, payment_method_id)["source"] != "gift_card" and not is_original:
        fail("Error: payment method should be either the original payment method or a gift card")
    _items(order, item_ids)
    order["status"] = "return requested"
    order["return_items"] = sorted(item_ids)
    order["return_payment_method_id"] = payment_method_id
    return _saved(order)


def modify_pending_order_address(order_id, **address):
    return _saved(_order_with("pending", order_id, "modified") | {"address": _address(**address)})


def modify_pending_order_items(order_id, item_ids, new_item_ids, payment_method_id):
    order = _order_with("pending", order_id, "modified")
    pairs, difference = _replacements(order, item_ids, new_item_ids)
    if not _can_pay(_payment_method(order, payment_method_id), difference):
        predict()
    _transact(order, "payment" if difference > 0 else "refund", abs(difference), payment_method_id)
    for item, variant in pairs:
        item.update({field: variant[field] for field in ("item_id", "price", "options")})
    return _saved(order | {"status": "pending (item modified)"})


def modify_pending_order_payment(order_id, payment_method_id):
    order = _order_with("pending", order_id, "modified")
    method = _payment_method(order, payment_method_id)
    if len(order["payment_history"]) != 1:
        fail("Error: there should be exactly one payment for a pending order")
    old = order["payment_history"][0]
    if old["payment_method_id"] == payment_method_id or not _can_pay(method, old["amount"]):
        predict()
    _transact(order, "payment", old["amount"], payment_method_id)
    _transact(order, "refund", old["amount"], old["payment_method_id"])
    return _saved(order)


def modify_user_address(user_id, **address):
    user = _row("users", user_id, "user") | {"address": _address(**address)}
    db.put("users", user_id, user)
    return user


def transfer_to_human_agents(summary):
    return "Transfer successful"
