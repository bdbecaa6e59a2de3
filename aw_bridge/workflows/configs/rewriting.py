"""An entry's simulated twin: launched differently, and otherwise the same."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from aw_bridge.engine.values import JSON
from aw_bridge.workflows.configs.dialects import HOUR
from aw_bridge.workflows.configs.entries import ENV_KEYS, HEADER_KEYS, URL_KEYS, Entry
from aw_bridge.workflows.configs.secrets import Secrets, is_secret_name

_REAL_LAUNCH = {
    *("command", "args", "cwd", "env_vars", "envFile", "env_http_headers", "headersHelper", "requestInit", "dev"),
    *("targetAudience", "targetServiceAccount", "scopes", *URL_KEYS, *ENV_KEYS, *HEADER_KEYS),
}


@dataclass(frozen=True)
class Command:
    words: list[str]
    env: Mapping[str, str]
    passed_on: list[str]
    """Variables that the client should pass on from its own environment. Their values are never written."""


def rewritten(entry: Entry, target: Command | str, secrets: Secrets) -> JSON:
    """The entry, launched by a command or reached at a URL, in the shape that it has now."""
    twin = _rewritten(entry, entry.data, target, secrets)
    return twin | {key: value for key, value in entry.dialect.timeouts.items() if key not in twin}


def _rewritten(entry: Entry, data: JSON, target: Command | str, secrets: Secrets) -> JSON:
    twin: JSON = {}
    for key, value in data.items():
        if key == "transport" and isinstance(value, dict):
            twin[key] = _rewritten(entry, value, target, secrets)
        elif key == "command" and value and isinstance(target, Command):
            twin |= _launch(entry, value, target)
        elif key in URL_KEYS and value and isinstance(target, str):
            twin[key] = target
        elif key in _REAL_LAUNCH or (is_secret_name(key) and not isinstance(value, int | float)):
            continue
        elif key in ("name", "id"):
            twin[key] = value
        else:
            twin[key] = _setting(entry, key, value, secrets)
    return twin


def _launch(entry: Entry, old: Any, command: Command) -> JSON:
    program, *arguments = command.words
    dialect = entry.dialect
    env = dict(command.env)
    extra: JSON = {}
    if dialect.reference:
        env |= {name: dialect.reference % name for name in command.passed_on}
    elif command.passed_on:
        extra["env_vars"] = command.passed_on
    if env:
        extra[next((key for key in ENV_KEYS if key in entry.fields), dialect.env_key)] = env
    if isinstance(old, dict):
        return {"command": {"path": program, "args": arguments, **extra}}
    return ({"command": command.words} if isinstance(old, list) else {"command": program, "args": arguments}) | extra


def _setting(entry: Entry, key: str, value: Any, secrets: Secrets) -> Any:
    if isinstance(value, dict):
        kept = {name: item for name, item in value.items() if name not in (*ENV_KEYS, *HEADER_KEYS)}
        return {name: _setting(entry, name, item, secrets) for name, item in kept.items()}
    if "timeout" in key.lower() and isinstance(value, int | float) and not isinstance(value, bool) and value > 0:
        return max(value, entry.dialect.timeouts.get(key) or _lifted(entry, key, value))
    return secrets.mask(value)


def _lifted(entry: Entry, key: str, value: float) -> int:
    """An hour, in the unit that the key's name says, or else that its value suggests."""
    in_seconds = re.search(r"sec(ond)?s?$|_s$", key, re.IGNORECASE) and "milli" not in key.lower()
    in_milliseconds = re.search(r"_ms$|Ms$|[Mm]illi", key) or (value >= 1000 and "autoApprove" not in entry.data)
    return HOUR if in_seconds or not in_milliseconds else HOUR * 1000
