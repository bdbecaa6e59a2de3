"""The world that most tests use."""

import json
from pathlib import Path

ORDER = {"id": "B7", "status": "delivered", "total": 99.0}
ORDER_SCHEMA = {
    "type": "object",
    "properties": {"id": {"type": "string"}, "status": {"type": "string"}, "total": {"type": "number"}},
    "required": ["id", "status", "total"],
    "additionalProperties": False,
}
BY_ID = {"type": "object", "properties": {"id": {"type": "string"}}, "required": ["id"]}
SHOP_TOOLS = [
    {
        "name": "get_order",
        "description": "Look up an order.",
        "inputSchema": BY_ID,
        "outputSchema": ORDER_SCHEMA,
        "annotations": {"readOnlyHint": True},
    },
    {"name": "refund_order", "description": "Refund an order.", "inputSchema": BY_ID},
]
MAIL_TOOLS = [{"name": "send", "description": "Send a mail.", "inputSchema": {"type": "object"}}]


def shop(**more):
    return {
        "version": 1,
        "servers": {"shop": {"tools": SHOP_TOOLS}, "mail": {"tools": MAIL_TOOLS}},
        "state": {"notes": "Today is 2026-03-02.", "records": {"orders": [ORDER]}},
        **more,
    }


def write_json(name, value):
    path = Path(name).absolute()
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(value, indent=2))
    return path


def tagged(observation):
    text = observation if isinstance(observation, str) else json.dumps(observation)
    return f"<predicted_observation>\n{text}\n</predicted_observation>"


def text_of(request):
    return "\n".join(message["content"] for message in request.messages)
