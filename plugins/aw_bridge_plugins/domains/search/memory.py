"""The `dict_memory` tool, which never needs the model."""

import json

from aw_bridge.plugin import JSON, Known, error_result, text_result

# The wording is that of the tool that Qwen-AgentWorld was trained on.
_DONE = {
    "add": "Successfully added items of {} to memory.",
    "update": "Successfully updated items of {} in memory.",
    "remove": "Successfully removed items of {} from memory.",
    "remove_all": "Successfully cleared all memory.",
}


def run_operation(args: JSON, known: Known) -> JSON:
    """Carry out one operation on the agent's notes, and return its result."""
    operation, keys = args["operation"], known.recall("keys", [])
    needed = {"add": "dict", "update": "dict", "retrieve": "key_list", "remove": "key_list"}.get(operation)
    if needed and not args.get(needed):
        return error_result(f"Error: `{needed}` is required for the operation '{operation}'.")
    named = list(dict.fromkeys(args[needed])) if needed else keys
    if operation in ("add", "update"):
        for key, value in args["dict"].items():
            known.remember(f"note {key}", [value])  # in a list, since None would drop the key
        known.remember("keys", list(dict.fromkeys([*keys, *named])))
        return text_result(_DONE[operation].format(_json(named)))
    found = {key: note[0] for key in named if (note := known.recall(f"note {key}"))}
    missing = [f"Key not found: {key}" for key in named if key not in found]
    if missing and not found:
        return error_result("\n".join(missing))
    if operation in ("retrieve", "retrieve_all"):
        return text_result("\n".join([_json(found), *missing]))
    for key in found:
        known.remember(f"note {key}", None)
    known.remember("keys", [key for key in keys if key not in found])
    return text_result("\n".join([_DONE[operation].format(_json(list(found))), *missing]))


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
