"""One server's entry in a config, and the launch settings that are read from it."""

import operator
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, Literal, Self, TypeAlias

from aw_bridge.mcp_config.clients import Dialect
from aw_bridge.util.documents.base import Document, Location
from aw_bridge.util.errors import InputError
from aw_bridge.util.values import JSON

Transport: TypeAlias = Literal["stdio", "sse", "http"]

URL_KEYS = ("httpUrl", "url", "serverUrl", "baseUrl", "uri")
TRANSPORT_KEYS = ("transport", "transportType", "type")
ENV_KEYS = ("env", "environment")
HEADER_KEYS = ("headers", "http_headers")
_SWITCH_KEYS = {"name", "enabled", "disabled", "source", "settings", "remote", "uses"}
_INTENDED_KEYS = {
    **dict.fromkeys(("env", "envs", "environment", "environmentvariables"), "env"),
    **dict.fromkeys(("args", "arg", "agrs", "arguments", "argv"), "args"),
    **dict.fromkeys(("cwd", "workingdirectory", "workingdir", "workdir"), "cwd"),
    **dict.fromkeys(("headers", "header"), "headers"),
    **dict.fromkeys(("command", "cmd"), "command"),
    "envfile": "envFile",
}
_TRANSPORTS: dict[str, Transport | None] = {
    "stdio": "stdio",
    "local": "stdio",
    "sse": "sse",
    "http": "http",
    "streamablehttp": "http",
    "remote": None,  # the client tries both
}


def is_launchable(value: Any) -> bool:
    return isinstance(value, dict) and any(key in value for key in ("command", "transport", *URL_KEYS))


def is_surely_a_server(value: Any) -> bool:
    """A stricter `is_launchable`, for places where hooks or key bindings may also have a `command` or a `url`."""
    if not is_launchable(value):
        return False
    named = _normalize(value.get("type") or value.get("transport")) in _TRANSPORTS.keys() - {"http"}
    return named or ("command" in value and not {"key", "type"} & value.keys() and bool({"args", "env"} & value.keys()))


def _normalize(name: object) -> str:
    return str(name).strip().lower().replace("-", "").replace("_", "")


@dataclass(frozen=True)
class Launch:
    """How to start or reach a server. `variables.resolve` expands the variables in it."""

    transport: Transport
    is_guess: bool
    """Whether the entry leaves open which of SSE and streamable HTTP its URL speaks."""
    command: list[str]
    url: str
    env: dict[str, str]
    headers: dict[str, str]
    cwd: str | None
    env_file: str | None
    inherited: frozenset[str] = frozenset()
    """The names in `env` that an agent merely passed on from its own environment."""

    @property
    def second_guess(self) -> Self:
        """The same launch with the other HTTP transport."""
        return replace(self, transport="http" if self.transport == "sse" else "sse")


@dataclass(frozen=True)
class Entry:
    """One server in a config file."""

    name: str
    """The server's name in a world."""
    location: Location
    data: Any
    """The entry's value, translated into the keys that most clients use."""
    disabled: bool
    dialect: Dialect
    document: Document
    written_name: str
    """The name that the file gives the server. Entries of different projects can share it."""

    def in_own_keys(self, twin: JSON) -> JSON:
        """Translate this entry's replacement into the keys that its client reads."""
        return self.dialect.to_own(twin, reduce(operator.getitem, self.location, self.document.data))

    def error(self, message: str, *keys: str) -> InputError:
        """Make an error that points at this entry, or at one of its keys."""
        return self.document.error((*self.location, *keys), f"server {self.name!r}: {message}")

    @property
    def fields(self) -> JSON:
        """The entry's keys together with those of a `transport` or `command` object inside it."""
        if not isinstance(self.data, dict):
            raise self.error("an entry is an object with a `command` or a `url`. If this is no server, --keep it.")
        fields = dict(self.data)
        if isinstance(fields.get("transport"), dict):
            fields |= fields.pop("transport")
        if isinstance(nested := fields.get("command"), dict):
            fields |= nested | {"command": nested.get("path")}
        return {key: value for key, value in fields.items() if value not in (None, "")}

    @property
    def only_disables(self) -> bool:
        """Whether the entry only switches off a server that is defined elsewhere, such as in a Zed extension."""
        return self.disabled and isinstance(self.data, dict) and self.data.keys() <= _SWITCH_KEYS

    def launch(self) -> Launch:
        """Read the launch settings, without expanding variables. Raises InputError if they are unclear."""
        fields = self.fields
        url_key = next((key for key in URL_KEYS if key in fields), None)
        url = self._get_text(fields, url_key) or ""
        transport = self._transport(fields, url_key)
        self._refuse_other_launch_settings(fields)
        is_guess = transport is None
        if transport is None:
            bare_is_sse = self.dialect.bare_url_is_sse or url.partition("?")[0].rstrip("/").endswith("/sse")
            transport = "sse" if bare_is_sse else "http"
        return Launch(
            transport=transport,
            is_guess=is_guess,
            command=self._command(fields) if transport == "stdio" else [],
            url=url,
            env=self._get_map(fields, *ENV_KEYS),
            headers=self._headers(fields),
            cwd=self._get_text(fields, "cwd"),
            env_file=self._get_text(fields, "envFile"),
        )

    def _refuse_other_launch_settings(self, fields: JSON) -> None:
        """Refuse misspelt or misplaced launch settings, which cloning would ignore and the twin would keep."""
        for key, value in fields.items():
            intended = _INTENDED_KEYS.get(_normalize(key))
            if intended and key not in (intended, "environment"):
                raise self.error(
                    f"`{key}` is not understood. Write `{intended}`, or leave the server real with --keep.", key
                )
            if key not in ENV_KEYS and isinstance(value, dict) and "command" in value:
                raise self.error(f"`{key}` is another server inside this one. Is a brace in the wrong place?", key)

    def _transport(self, fields: JSON, url_key: str | None) -> Transport | None:
        has_command = "command" in fields
        if not has_command and not url_key and fields.keys() & {"uses", "settings"}:
            raise self.error(
                "its client knows how to start it, and this file does not. Give it a `command`, or --keep it."
            )
        if not has_command and not url_key:
            raise self.error("the entry has no `command` and no `url`. Fix it, or leave it real with --keep.")
        key = next((key for key in TRANSPORT_KEYS if key in fields), None)
        if key is None:
            if has_command and url_key:
                raise self.error("the entry has both a `command` and a URL. Remove one, or add a `type`.")
            return "stdio" if has_command else "http" if url_key == "httpUrl" else None
        word = _normalize(fields[key])
        if word not in _TRANSPORTS:
            raise self.error(
                f"the transport {fields[key]!r} is not stdio, SSE or streamable HTTP. Remove the entry, or --keep it.",
                key,
            )
        transport = _TRANSPORTS[word]
        if not (has_command if transport == "stdio" else url_key):
            needed = "command" if transport == "stdio" else "url"
            raise self.error(f"the transport {fields[key]!r} needs a `{needed}`.", key)
        return transport

    def _command(self, fields: JSON) -> list[str]:
        command, arguments = fields["command"], fields.get("args", [])
        words = [command] if isinstance(command, str) else command
        for key, value in (("command", words), ("args", arguments)):
            if not isinstance(value, list) or not all(isinstance(word, str | int | float) for word in value):
                raise self.error(f"`{key}` should be {'text or ' if key == 'command' else ''}a list of texts.", key)
        if not words:
            raise self.error("`command` is empty.", "command")
        return [_as_text(word) for word in (*words, *arguments)]

    def _headers(self, fields: JSON) -> dict[str, str]:
        headers = self._get_map(fields, *HEADER_KEYS)
        headers |= {name: f"${{{variable}:-}}" for name, variable in self._get_map(fields, "env_http_headers").items()}
        if variable := self._get_text(fields, "bearer_token_env_var"):
            headers["Authorization"] = f"Bearer ${{{variable}}}"
        token = self._get_text(fields, "bearer_token") or fields.get("auth")
        if isinstance(token, str) and token != "oauth":
            headers["Authorization"] = f"Bearer {token}"
        return headers

    def _get_text(self, fields: JSON, key: str | None) -> str | None:
        value = fields.get(key) if key else None
        if key and not isinstance(value, str | None):
            raise self.error(f"`{key}` should be text.", key)
        return value

    def _get_map(self, fields: JSON, *keys: str) -> dict[str, str]:
        merged: dict[str, str] = {}
        for key in keys:
            mapping = fields.get(key, {})
            if not isinstance(mapping, dict) or any(isinstance(value, dict | list) for value in mapping.values()):
                raise self.error(f"`{key}` should map names to texts.", key)
            merged |= {name: _as_text(value) for name, value in mapping.items() if value is not None}
        return merged


def _as_text(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)
