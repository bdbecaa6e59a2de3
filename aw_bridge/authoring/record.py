"""The `record` command, which writes a config whose entries start a proxy in front of each real server."""

import re
import sys
from collections.abc import Collection
from pathlib import Path
from typing import Any

from aw_bridge.authoring.swap import check_target
from aw_bridge.engine.store.store import Store, check_episode_id
from aw_bridge.mcp_config.clients import FAST_AGENT
from aw_bridge.mcp_config.config import Config, read_config
from aw_bridge.mcp_config.entries import HEADER_KEYS, TRANSPORT_KEYS, URL_KEYS, Entry
from aw_bridge.mcp_config.variables import launches_of
from aw_bridge.mcp_config.yaml_clients import fast_agent_secrets
from aw_bridge.recording.proxy import HEADER_VARIABLE, PROXY, URL_VARIABLE, is_proxy
from aw_bridge.util.values import JSON
from aw_bridge.wiring.opening import origin_of

_URL_SETTINGS = {*URL_KEYS, *HEADER_KEYS, "env_http_headers", "bearer_token_env_var", "bearer_token", "auth"}
_ONLY_FOR_HTTP = {"timeout", "sse_read_timeout", "terminate_on_close"}
_LOGIN_KEYS = ("oauth", "authProviderType", "headersHelper")


def record(
    source: Path,
    target: Path,
    store: Path,
    *,
    keep: Collection[str],
    unmasked: Collection[str],
    episode: str | None,
    force: bool,
) -> JSON:
    """Write the recording twin of the config `source` to `target`, and return a summary for the command to print."""
    config = read_config(source)
    entries = [entry for entry in config.without(keep) if not entry.disabled]
    check_target(config, target, None, store, force)
    if episode is not None:
        check_episode_id(episode)
    if store.exists():
        Store(store).close()
    flags = ["--from", origin_of(source), "--store", str(store), *(["--episode", episode] if episode else [])]
    twins = {
        entry.location: entry.in_own_keys(_proxied(entry, config, [*PROXY, "--server", entry.name, *flags], unmasked))
        for entry in entries
    }
    config.write_twin(target, twins)
    return {
        "config": str(target.absolute()),
        "store": str(store),
        "recorded": list(dict.fromkeys(entry.name for entry in entries)),
        "now_stdio": [entry.name for entry in entries if entry.launch().transport != "stdio"],
        "kept": list(keep),
    }


def _proxied(entry: Entry, config: Config, words: list[str], unmasked: Collection[str]) -> JSON:
    """Return an entry that starts the proxy with the interpreter arguments `words`.

    References to variables are left as they are, so that the client expands them as it did before.
    """
    launch = entry.launch()
    if is_proxy(launch):
        raise entry.error("it is recorded already. Give `record` the config that this one was made from.")
    if launch.transport == "stdio":
        from_file = launches_of(config).get(entry.name, launch).env
        passed_on = [name for name in entry.fields.get("env_vars") or () if isinstance(name, str)]
        masks = [
            word
            for name in dict.fromkeys([*launch.env, *from_file, *passed_on])
            if name not in unmasked
            for word in ("--mask", name)
        ]
        return _with_command(entry.data, [sys.executable, *words, *masks, "--", *launch.command])
    if any(entry.fields.get(key) for key in _LOGIN_KEYS) or entry.fields.get("auth") == "oauth":
        raise entry.error("its client logs in for it, which a proxy can't. Put a token in `headers`, or --keep it.")
    if entry.dialect is FAST_AGENT and fast_agent_secrets(config.document.path, entry.name).get("headers"):
        raise entry.error(
            "a proxy can't get its headers from the file of secrets. Put them here with ${VAR}, or --keep it."
        )
    words = words + [word for name in launch.headers for word in ("--header", name)]
    words += [] if launch.is_guess else ["--transport", launch.transport]
    values = enumerate(launch.headers.values(), 1)
    env = {URL_VARIABLE: launch.url} | {HEADER_VARIABLE.format(number): value for number, value in values}
    return _as_stdio(entry, entry.data, words, env)


def _with_command(data: JSON, words: list[str]) -> JSON:
    if isinstance(data.get("transport"), dict) and "command" in data["transport"]:
        return data | {"transport": _with_command(data["transport"], words)}
    command: Any = data["command"]
    if isinstance(command, dict):
        return data | {"command": command | {"path": words[0], "args": words[1:]}}
    if isinstance(command, list):
        return {key: words if key == "command" else value for key, value in data.items() if key != "args"}
    return data | {"command": words[0], "args": words[1:]}


def _as_stdio(entry: Entry, data: JSON, words: list[str], env: dict[str, str]) -> JSON:
    """Turn an HTTP entry into a stdio entry that starts the proxy."""
    if isinstance(data.get("transport"), dict):
        rest = {key: value for key, value in data.items() if key not in _URL_SETTINGS}
        return rest | {"transport": _as_stdio(entry, data["transport"], words, env)}
    # LangChain hands an entry's keys to the transport, and its stdio one refuses these.
    dropped = _URL_SETTINGS | (_ONLY_FOR_HTTP if "transport" in data else set())
    twin = {key: value for key, value in data.items() if key not in dropped}
    is_local = twin.get("type") == "remote"
    twin |= {key: "local" if is_local else "stdio" for key in TRANSPORT_KEYS if key in twin}
    if entry.dialect.reference is None:  # such a client expands nothing, so the proxy is handed the variables
        names = [name for value in env.values() for name in re.findall(r"\$\{(\w+)", value)]
        twin |= {"env_vars": names} if names else {}
    launch: JSON = {"command": [sys.executable, *words]} if is_local else {"command": sys.executable, "args": words}
    return twin | launch | {entry.dialect.env_key: entry.launch().env | env}
