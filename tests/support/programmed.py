"""A shop whose tools are a program, so that its tasks need no model."""

from pathlib import Path

from tests.support.agents import TASK
from tests.support.worlds import ORDER, shop, write_json

PROGRAM = f"def refund_order(id):\n    return 'Refunded 99.'\ndef get_order(id):\n    return {ORDER}\n"


def refund_tasks(*tasks, **more):
    """Each task's prompt is its id."""
    data = shop(tasks=[TASK | {"id": task, "prompt": task} for task in tasks], **more)
    data["servers"]["shop"]["program"] = "shop.py"
    Path("shop.py").write_text(PROGRAM)
    return write_json("world.yaml", data)
