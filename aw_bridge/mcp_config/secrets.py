"""Building maskers that hide the secrets of a config and its servers."""

import os
from collections.abc import Iterable, Iterator
from typing import Any

from aw_bridge.mcp_config.entries import Launch
from aw_bridge.util.secrets.masker import Masker
from aw_bridge.util.secrets.variables import in_config, is_path, is_secret_name, is_token
from aw_bridge.util.values import leaves, parse_container

_PLAIN_HEADERS = {"accept", "content-type", "user-agent", "accept-language", "mcp-protocol-version"}
_FOLDER_VARIABLES = ("PWD", "OLDPWD")
"""Variables that hold folders, although their names look like a password's."""
_SHORTEST_SECRET, _SHORTEST_SETTING = 4, 6


def config_masker(launches: Iterable[Launch], data: Any = None, passwords: Iterable[str] = ()) -> Masker:
    """Build the masker for tool lists and twins.

    It hides only the `env` values that look secret, since a server may mention its time zone or its folder.
    """
    masker = Masker()
    masker.add_secrets([*passwords, *in_config(data)])
    masker.add_secrets(value for name, value in os.environ.items() if is_secret_name(name) and is_token(value))
    for launch in launches:
        masker.add_secrets(in_config([_variables(launch), launch.command, launch.url]))
        masker.add_secrets(part for _, part in _header_parts(launch))
    return masker


def recording_masker(launches: Iterable[Launch]) -> Masker:
    """Build the masker for real calls.

    A result can quote anything, so this hides every `env` value that is not short or a path.
    """
    masker = config_masker(launches := list(launches))
    masker.settings.update(value for launch in launches for value in _values_to_mask(launch))
    for launch in launches:
        masker.add_variables(_variables(launch).items())
    return masker


def _variables(launch: Launch) -> dict[str, str]:
    return {name: value for name, value in launch.env.items() if name not in _FOLDER_VARIABLES}


def _header_parts(launch: Launch) -> Iterator[tuple[str, str]]:
    for name, value in launch.headers.items():
        if name.lower() not in _PLAIN_HEADERS:
            yield from ((name, value), (name, value.rpartition(" ")[2]))


def _values_to_mask(launch: Launch) -> Iterator[str]:
    for name, value in _variables(launch).items():
        value = value.strip()
        if is_secret_name(name) and len(value) >= _SHORTEST_SECRET:
            yield value
        if name not in launch.inherited:
            inner = [leaf for leaf in leaves(parse_container(value)) if isinstance(leaf, str)]
            parts = [value, *inner, *(leaf.rpartition(" ")[2] for leaf in inner)]
            yield from (part for part in parts if len(part) >= _SHORTEST_SETTING and not is_path(part))
    for name, part in _header_parts(launch):
        if len(part) >= (_SHORTEST_SECRET if is_secret_name(name) else _SHORTEST_SETTING):
            yield part
