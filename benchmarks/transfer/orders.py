"""The help desk's orders, and which of them each part of the experiment may use."""

import random

_dice = random.Random(0)
_ids = _dice.sample([f"{letter}{number}" for letter in "ABCDEFGH" for number in range(10, 100)], 720)
RECORDED, TRAINING, EXAM, UNKNOWN = _ids[:180], _ids[180:400], _ids[400:700], _ids[700:]
"""The desk does not have the `UNKNOWN` orders. Asking for them puts its refusals into the recordings."""
ORDERS = {order: {"id": order, "refunds": 0, "status": "delivered"} for order in sorted(RECORDED + TRAINING + EXAM)}
"""The database at the start of every episode."""
