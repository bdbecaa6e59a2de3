"""Helpers for checking and parsing the model's replies, in any domain."""

import json
import re
from typing import Any

from aw_bridge.plugin import JSON, Call, Known, UnusableReplyError

_OUT_OF_ROLE = re.compile(
    r"""\s*(?: (?:Sure|Certainly|Of[ ]course|Okay)[,!.][ ](?:I\b|[Hh]ere\b|let\b)
            | As[ ]an[ ]AI\b | I(?:'m|[ ]am)[ ](?:sorry,[ ](?:but[ ])?I\b|an[ ]AI\b|unable[ ]to\b)
            | I[ ](?:can't|cannot)[ ](?:run|execute|access|browse)\b
            | Here(?:'s|[ ]is)[ ](?:the|a|what)[ ](?:predicted|simulated|likely|possible|expected)\b
            | \#\#\#[ ]Turn[ ]\d | \*\*Action:\*\* )""",
    re.VERBOSE,
)
_PREDICTING = re.compile(r"\b(?:The|This) (?:command|script|program|action|code) (?:will|would|is likely to)\b")
_FENCED = re.compile(r"\A\s*(`{3,})[\w-]*[ \t]*\r?\n(.*?)\n?\1\s*\Z", re.DOTALL)


def require_in_role(observation: str, call: Call, known: Known) -> str:
    """Return the observation. Raises UnusableReplyError if the model spoke as an assistant or as the agent."""
    if (match := _OUT_OF_ROLE.match(observation)) and not is_quoted(match[0].strip(), call, known):
        raise UnusableReplyError("it speaks as an assistant or as the agent. Give only what the environment shows")
    if (match := _PREDICTING.search(observation[:500].partition("\n")[0])) and not is_quoted(match[0], call, known):
        raise UnusableReplyError("it describes what would happen. Give only what the environment shows")
    return observation


def is_quoted(words: str, call: Call, known: Known) -> bool:
    """Whether some words of a reply occur in the call or in the world, so that the model may only be quoting them."""
    if words in json.dumps(list(call.arguments.values()), ensure_ascii=False):
        return True
    for table in known.state.tables.values():
        if any(words in json.dumps(table.rows[i], ensure_ascii=False) for i in table.containing(words.lower())):
            return True
    return any(words in (file.text or "") for file in known.files.last_known_below("/"))


def unfenced(observation: str) -> str:
    """Remove the code fence around an observation, if there is one."""
    fenced = _FENCED.match(observation)
    return fenced[2] if fenced and f"\n{fenced[1]}" not in fenced[2] else observation


def json_object(observation: str) -> JSON:
    """Parse the observation as a JSON object. Return an empty one if it is anything else."""
    try:
        value: Any = json.loads(unfenced(observation), strict=False)
    except (ValueError, RecursionError):
        return {}
    return value if isinstance(value, dict) else {}


def closed(**properties: JSON) -> JSON:
    """Return the schema of an object with exactly these properties, in this order."""
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}
