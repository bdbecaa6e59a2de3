"""The result of `run_shell_command`."""

import re

from aw_bridge.plugin import Call, Known, UnusableReplyError
from aw_bridge_plugins.domains.common.replies import closed, is_quoted, json_object, require_in_role, unfenced

SCHEMA = closed(output={"type": "string"}, exit_code={"type": "integer", "minimum": 0, "maximum": 255})
_EXIT_CODE = re.compile(r"^Exit Code: *(-?\d+|\(none\))[ \t]*$", re.MULTILINE | re.IGNORECASE)
_LABELLED = re.compile(r"\s*(?:Command|Directory|Output|Stdout):")


def format_result(call: Call, observation: str, known: Known) -> str:
    """Return the observation with all of Qwen Code's labels, whichever of them the model wrote."""
    args, text, fields = call.arguments, require_in_role(unfenced(observation), call, known), json_object(observation)
    label = _LABELLED.match(text)
    codes = list(_EXIT_CODE.finditer(text))
    if fields.keys() == {"name", "arguments"}:
        raise UnusableReplyError("it is an action. Give the command's result")
    if '"Exit Code":' in text and fields and not is_quoted("Exit Code", call, known):
        raise UnusableReplyError("it is JSON. Give the labelled lines as plain text")
    if fields.keys() == SCHEMA["properties"].keys():
        output, code = str(fields["output"]), str(fields["exit_code"])
    elif not label or (not codes and is_quoted(label[0].strip(), call, known)):
        output, code = (text[: codes[-1].start()], codes[-1][1]) if codes else (text, "(none)")
    elif not codes:
        raise UnusableReplyError("it has no 'Exit Code:' line")
    elif text.lstrip().startswith("Command:"):
        return text.strip()
    else:
        body = re.sub(r"\A\s*(?:Directory:.*\n)?(?:Output|Stdout): ?", "", text[: codes[-1].start()])
        output, code = body.rstrip().removesuffix("Error: (none)"), codes[-1][1]
    lines = {
        "Command": args["command"],
        "Directory": args.get("directory") or "(root)",
        "Output": output.strip("\n").rstrip() if output.strip() not in ("", "(no output)") else "(empty)",
        "Error": "(none)",
        "Exit Code": code,
        "Signal": "(none)",
        "Process Group PGID": "(none)",
    }
    return "\n".join(f"{label}: {value}" for label, value in lines.items())
