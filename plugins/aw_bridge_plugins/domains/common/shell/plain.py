"""A server's own command tool, where recordings show that its result is just what the command prints."""

import os
import re

from aw_bridge.plugin import JSON, Call, Known, Server, result_text
from aw_bridge_plugins.domains.common.file_updates import learn_text

_COMPLAINT = re.compile(r"\A[\w./ :-]{1,80}: .*(?:No such file or directory|command not found|Permission denied)\s*\Z")
_CAT = re.compile(r"cat +([\w./][\w./-]*)")
_FRAME_CHARS = 4


def prints_plainly(call: Call, server: Server) -> bool:
    """JSON, or the same words around every output, would be a format of the tool's own."""
    recorded = (e for e in server.examples if e.tool == call.tool.name and e.given is not None)
    texts = {example.text.strip() for example in recorded if not example.error}
    frames = (os.path.commonprefix([text[::step] for text in texts]) for step in (1, -1))  # noqa: RUF071
    is_framed = any(len(frame) >= _FRAME_CHARS for frame in frames) or all(text[:1] == "{" for text in texts)
    return len(texts) > 1 and not is_framed


def as_reply(observation: str, call: Call, server: Server) -> str:
    """What a model that played a terminal wrote, as the tool's result."""
    if observation.strip() == "(no output)":
        return ""
    marks_errors = any(example.error for example in server.examples if example.tool == call.tool.name)
    is_unmarked = marks_errors and _COMPLAINT.match(observation) and not observation.startswith("Error: ")
    return f"Error: {observation}" if is_unmarked else observation


def learn(command: str, folder: str, result: JSON, known: Known) -> None:
    if not result["isError"] and folder.startswith("/") and (shown := _CAT.fullmatch(command.strip())):
        learn_text(known.files, known.files.resolve(shown[1], folder), result_text(result))
