"""A scripted author of tasks for the shop."""

import json
from pathlib import Path

import aw_bridge
from aw_bridge.testing import ScriptedModel
from tests.support.worlds import shop, tagged, write_json

ORDER = {"id": "C9", "status": "delivered", "total": 41.5}
PLAN = {
    "state": {"records": {"orders": [ORDER]}},
    "prompt": "Refund order C9 and tell me its total.",
    "calls": [{"tool": "get_order", "arguments": {"id": "C9"}}, {"tool": "refund_order", "arguments": {"id": "C9"}}],
}
REFUNDED = {"kind": "called", "tool": "refund_order", "arguments": {"id": "C9"}}
CHECKED = {"answer": "It was 41.5.", "checks": [REFUNDED, {"kind": "answer", "contains": "41.5"}]}


def world_model(request):
    is_refund = "refund_order" in request.messages[-1]["content"].rpartition("Action")[2]
    return tagged("Refunded, as receipt R55." if is_refund else ORDER)


def author(plan=PLAN, checked=CHECKED):
    def reply(request):
        if "checks" in request.schema["properties"]:
            return json.dumps(checked)
        return json.dumps(plan(request) if callable(plan) else plan)

    return ScriptedModel(reply, name="author")


def varied(request):
    """The prompt depends on the request alone, and one in three is the same."""
    words = [chr(97 + int(digit)) * 3 + chr(97 + at) for at, digit in enumerate(str(request.seed))]
    return PLAN | {"prompt": f"Refund C9 {' '.join(words)}"} if request.seed % 3 else PLAN


async def generate(writer, world="world.json", **more):
    if not Path(world).exists():
        write_json(world, shop(faults=[{"kind": "error"}]))
    given = {"n": 1, "output": "w.yaml", "seed": 1, "author": writer, "model": ScriptedModel(world_model)}
    return await aw_bridge.generate_tasks(world, **given | more)
