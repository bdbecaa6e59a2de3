"""The example session that a small model sees before it answers for any tool that has no primer."""

from aw_bridge.plugin import Call, Demonstration, State, Tool

_TOOLS = {
    "get_room": "Look up a room.",
    "book_room": "Book a room.",
    "read_note": "Read a note.",
    "save_note": "Save a note.",
    "list_notes": "List the notes.",
}


def _call(tool: str, **arguments: str) -> Call:
    return Call("hotel", Tool(name=tool, description=_TOOLS[tool]), arguments)


DEMONSTRATION = Demonstration(
    role="You are a server. Each message is a tool call. Reply with only its result.",
    state=State(
        notes="A room can only be booked when it is free.\nFile /notes/todo.txt:\nbuy milk",
        records={"rooms": [{"id": "R2", "beds": 2, "free": True}]},
    ),
    turns=[
        (_call("get_room", room_id="R2"), '{"id": "R2", "beds": 2, "free": true}'),
        (_call("book_room", room_id="R2", guest="Noor"), "Booked room R2 for Noor."),
        (_call("get_room", room_id="R2"), '{"id": "R2", "beds": 2, "free": false}'),
        (_call("get_room", room_id="Q8"), "Error: room Q8 not found"),
        (_call("read_note", path="/notes/todo.txt"), "buy milk"),
        (_call("save_note", path="/notes/plan.txt", text="go north"), "Successfully saved /notes/plan.txt"),
        (_call("read_note", path="/notes/plan.txt"), "go north"),
        (_call("list_notes", path="/notes"), "[FILE] plan.txt\n[FILE] todo.txt"),
    ],
)
