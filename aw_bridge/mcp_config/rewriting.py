"""Rewriting a config entry into its simulated twin, which is launched differently and is otherwise the same."""

import logging
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from aw_bridge.mcp_config.clients import HOUR
from aw_bridge.mcp_config.config import Config
from aw_bridge.mcp_config.entries import ENV_KEYS, HEADER_KEYS, URL_KEYS, Entry
from aw_bridge.util.documents.base import Location
from aw_bridge.util.secrets.masker import Masker
from aw_bridge.util.secrets.variables import is_secret_name
from aw_bridge.util.values import JSON

logger = logging.getLogger(__name__)
_TIMEOUT = re.compile(r"timeout_?(?P<unit>ms|millis|milliseconds|s|sec|secs|seconds)?$", re.IGNORECASE)
_DURATION = re.compile(r"(?P<number>\d+(?:\.\d+)?)(?P<unit>ms|s)?")
_REAL_LAUNCH_KEYS = {
    *("command", "args", "cwd", "env_vars", "envFile", "dev"),
    *("bearer_token_env_var", "env_http_headers", "headersHelper", "requestInit"),
    *("authProviderType", "targetAudience", "targetServiceAccount", "scopes", *URL_KEYS, *ENV_KEYS, *HEADER_KEYS),
}


@dataclass(frozen=True)
class Command:
    """The command that starts a twin's stdio server."""

    words: list[str]
    env: Mapping[str, str]
    passed_on: list[str]
    """Variables that the client should pass on from its own environment. Their values are never written."""


def rewritten(entry: Entry, target: Command | str, masker: Masker) -> JSON:
    """Return the entry's twin, which runs the `target` command or connects to the `target` URL."""
    twin = _rewrite_keys(entry, entry.data, target, masker)
    return entry.in_own_keys(twin | {key: value for key, value in entry.dialect.timeouts.items() if key not in twin})


def switched_off(config: Config, masker: Masker) -> dict[Location, JSON]:
    """Return the entries that only disable a server, with the secrets removed from their settings."""
    off = (entry for entry in config.entries if entry.only_disables)
    return {entry.location: entry.in_own_keys(_rewrite_keys(entry, entry.data, "", masker)) for entry in off}


def _rewrite_keys(entry: Entry, data: JSON, target: Command | str, masker: Masker) -> JSON:
    twin: JSON = {}
    for key, value in data.items():
        if key == "transport" and isinstance(value, dict):
            twin[key] = _rewrite_keys(entry, value, target, masker)
        elif key == "command" and value and isinstance(target, Command):
            twin |= _launch_keys(entry, value, target)
        elif key in URL_KEYS and value and isinstance(target, str):
            twin[key] = target
        elif key in _REAL_LAUNCH_KEYS or _is_credential(entry, key, value):
            continue
        elif key in ("name", "id"):
            twin[key] = value
        else:
            twin[key] = _rewrite_setting(entry, key, value, masker)
    return twin


def _launch_keys(entry: Entry, old: Any, command: Command) -> JSON:
    """Return the keys that start `command`, in the same shape as the entry's `old` command."""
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


def _is_credential(entry: Entry, key: str, value: Any) -> bool:
    if not is_secret_name(key) or isinstance(value, bool) or value == entry.written_name:
        return False
    logger.info("Server %r: `%s` looks like a secret, and is left out of the twin.", entry.name, key)
    return True


def _rewrite_setting(entry: Entry, key: str, value: Any, masker: Masker) -> Any:
    """Copy a setting into the twin, with its secrets removed and any timeout raised to an hour."""
    if isinstance(value, dict):
        return {
            name: _rewrite_setting(entry, name, item, masker)
            for name, item in value.items()
            # A table of tools has keys like get_api_key, which name no secret.
            if name not in (*ENV_KEYS, *HEADER_KEYS) and (key == "tools" or not _is_credential(entry, name, item))
        }
    if isinstance(value, list):
        return [_rewrite_setting(entry, "", item, masker) for item in value]
    timeout_key, duration = _TIMEOUT.search(key), _DURATION.fullmatch(str(value))
    if not (timeout_key and duration and float(duration["number"])):
        return masker.mask_known(value)
    number = float(duration["number"])
    hour = entry.dialect.timeouts.get(key) or _hour_in_unit(entry, key, timeout_key["unit"] or duration["unit"], number)
    return value if number >= hour else f"{hour}{duration['unit'] or ''}" if isinstance(value, str) else hour


def _hour_in_unit(entry: Entry, key: str, unit: str | None, value: float) -> int:
    """Return an hour in a timeout's unit. With no stated unit, a snake_case key or a small value implies seconds."""
    in_milliseconds = (
        unit.lower().startswith("m") if unit else value >= 1000 and "_" not in key and "autoApprove" not in entry.data
    )
    return HOUR * 1000 if in_milliseconds else HOUR
