"""Translating the entries of Continue, Goose and fast-agent into the keys that other clients use, and back."""

import shlex
from pathlib import Path
from typing import Any

from aw_bridge.util.documents.text import read_text
from aw_bridge.util.documents.yaml_document import YamlDocument
from aw_bridge.util.values import JSON, as_mapping

GOOSE_OWN_TYPES = ("builtin", "platform", "frontend", "inline_python")
"""The types of extension that are part of Goose, and are not MCP servers."""
_GOOSE_KEYS = {"cmd": "command", "envs": "env", "env_keys": "env_vars"}
_SECRETS_FILES = ("fastagent.secrets.yaml", "fast-agent.secrets.yaml")


def is_goose_extension(value: Any) -> bool:
    entry = as_mapping(value)
    return "type" in entry and bool(entry.keys() & {"cmd", "uri"} or entry["type"] in GOOSE_OWN_TYPES)


def from_goose(entry: JSON) -> JSON:
    return {_GOOSE_KEYS.get(key, key): value for key, value in entry.items()}


def to_goose(entry: JSON, original: JSON) -> JSON:
    names = {common: own for own, common in _GOOSE_KEYS.items()}
    return {names.get(key, key): value for key, value in entry.items()}


def from_continue(entry: JSON) -> JSON:
    common = {"bearer_token" if key == "apiKey" else key: value for key, value in entry.items()}
    if "headers" in (options := dict(as_mapping(entry.get("requestOptions")))):
        common |= {"headers": options.pop("headers"), "requestOptions": options}
    return common


def from_fast_agent(entry: JSON) -> JSON:
    """Expand an entry's `target`, which is a URL, a command line or an npm package.

    Raises ValueError if the target can't be split into words.
    """
    if not isinstance(target := entry.get("target"), str):
        return entry
    rest = {key: value for key, value in entry.items() if key != "target"}
    if target.strip().lower().startswith(("http://", "https://")):
        return {"url": target.strip()} | rest
    words = shlex.split(target)
    command, *arguments = ["npx", *words] if target.strip().startswith("@") else words or [""]
    return {"command": command, "args": arguments} | rest


def to_fast_agent(entry: JSON, original: JSON) -> JSON:
    if "target" not in original or not entry.keys() & {"url", "command"}:
        return entry
    target = entry.get("url") or shlex.join([entry["command"], *entry["args"]])
    return {key: value for key, value in entry.items() if key not in ("url", "command", "args")} | {"target": target}


def fast_agent_secrets(config: Path, server: str) -> JSON:
    """Return the settings that the secrets file beside a config adds to one of its servers."""
    for file in filter(Path.is_file, (config.with_name(name) for name in _SECRETS_FILES)):
        settings = as_mapping(as_mapping(YamlDocument(file, read_text(file)).data).get("mcp"))
        return as_mapping(as_mapping(settings.get("servers")).get(server))
    return {}
