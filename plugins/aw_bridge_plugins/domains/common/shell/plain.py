"""Support for a server's own command tool, where recordings show that its result is just the command's output."""

import os
import re

from aw_bridge.plugin import JSON, Call, Known, Server, result_text
from aw_bridge_plugins.domains.common.file_updates import learn_text

_FAILURE = re.compile(r"\A[\w./ :-]{1,80}: .*(?:No such file or directory|command not found|Permission denied)\s*\Z")
_CAT = re.compile(r"cat +([\w./][\w./-]*)")
_FRAME_CHARS = 4


def prints_plainly(call: Call, server: Server) -> bool:
    """Whether the tool's recorded results are bare output, and not JSON or output with a fixed prefix or suffix."""
    recorded = (e for e in server.examples if e.tool == call.tool.name and e.given is not None)
    texts = {example.text.strip() for example in recorded if not example.error}
    frames = (os.path.commonprefix([text[::step] for text in texts]) for step in (1, -1))  # noqa: RUF071
    is_framed = any(len(frame) >= _FRAME_CHARS for frame in frames) or all(text[:1] == "{" for text in texts)
    return len(texts) > 1 and not is_framed


def as_tool_output(observation: str, call: Call, server: Server) -> str:
    """Convert what the model wrote in the role of a terminal to the form of the tool's result."""
    if observation.strip() == "(no output)":
        return ""
    marks_errors = any(example.error for example in server.examples if example.tool == call.tool.name)
    is_unmarked = marks_errors and _FAILURE.match(observation) and not observation.startswith("Error: ")
    return f"Error: {observation}" if is_unmarked else observation


def learn_from_cat(command: str, folder: str, result: JSON, known: Known) -> None:
    """Store the output of a plain `cat FILE` as that file's content."""
    if not result["isError"] and folder.startswith("/") and (match := _CAT.fullmatch(command.strip())):
        learn_text(known.files, known.files.resolve(match[1], folder), result_text(result))
