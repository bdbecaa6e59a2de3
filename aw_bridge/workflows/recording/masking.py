"""Taking secrets out of what is stored of a real server's calls."""

import json
import os
import re
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from aw_bridge.engine.state.secrets import MASK, SURELY_SECRET, without_tokens
from aw_bridge.engine.steps import Step
from aw_bridge.engine.values import leaves, parse_container
from aw_bridge.workflows.configs.entries import Launch
from aw_bridge.workflows.configs.secrets import PLAIN_HEADERS, Secrets, is_secret_name

_SHORTEST_SECRET, _SHORTEST_SETTING = 4, 6
_PROSE = ("description", "instructions", "title")
_PROTOCOLS_OWN = ("type", "mimeType")


class Masker:
    """Unlike a tool list, a result can quote anything. So every value of `env` goes, unless it is short or a path."""

    def __init__(self, launches: Iterable[Launch]) -> None:
        launches = [replace(each, env=_without_folders(each.env)) for each in launches]
        self._secrets = Secrets(launches, None)
        values = {value for launch in launches for value in _values(launch)}
        self._values = re.compile("|".join(map(_pattern, sorted(values, key=len, reverse=True))) or "(?!)")

    def text(self, text: str) -> str:
        return without_tokens(self._secrets.mask(self._values.sub(MASK, text)), MASK)

    def value(self, value: Any, name: str = "") -> Any:
        if isinstance(value, dict):
            return {self.text(key): self.value(item, key) for key, item in value.items()}
        if isinstance(value, list):
            return [self.value(item, name) for item in value]
        if isinstance(value, str):
            is_named_token = bool(name) and without_tokens(f"{name}: {value[:300]}", MASK).startswith(f"{name}: {MASK}")
            is_secret = (is_named_token and is_secret_name(name)) or (value and SURELY_SECRET.search(name))
            return MASK if is_secret else self.text(value)
        is_number = isinstance(value, int) and not isinstance(value, bool)
        return MASK if is_number and self._values.fullmatch(str(value)) else value

    def _result(self, result: dict[str, Any]) -> dict[str, Any]:
        """An MCP result that is still one, also if a secret is a word such as `text`."""
        blocks = [
            {key: item if key in _PROTOCOLS_OWN else self.value(item) for key, item in block.items()}
            for block in result["content"]
        ]
        return {key: blocks if key == "content" else self.value(item) for key, item in result.items()}

    def step(self, step: Step) -> Step:
        changed: dict[str, Any] = {
            "arguments": self.value(step.arguments),
            "true_arguments": self.value(step.true_arguments),
            "result": self._result(step.result),
            "true_result": step.true_result and self._result(step.true_result),
            "strikes": [strike.model_copy(update={"note": self.value(strike.note)}) for strike in step.strikes],
        }
        return step.model_copy(update=changed | {"turn": None, "changes": [], "memory": {}})

    def listed(self, value: Any, name: str = "") -> Any:
        """For a tool list, which has to go on working: only its prose is masked like a result."""
        if isinstance(value, dict):
            return {key: self.listed(item, key) for key, item in value.items()}
        if isinstance(value, list):
            return [self.listed(item) for item in value]
        return self.text(value) if name in _PROSE and isinstance(value, str) else self._secrets.mask(value)


def _without_folders(env: dict[str, str]) -> dict[str, str]:
    """Their names look like a password's."""
    return {name: value for name, value in env.items() if name not in ("PWD", "OLDPWD")}


def _values(launch: Launch) -> Iterable[str]:
    for name, value in launch.env.items():
        value = value.strip()
        if name not in launch.inherited:
            inner = (leaf for leaf in leaves(parse_container(value)) if isinstance(leaf, str))
            parts = (part for leaf in inner for part in (leaf, leaf.rpartition(" ")[2]))
            yield from (part for part in parts if len(part) >= _SHORTEST_SETTING and not _is_path(part))
        if is_secret_name(name):
            yield from [value] * (len(value) >= _SHORTEST_SECRET)
        elif name not in launch.inherited and len(value) >= _SHORTEST_SETTING and not _is_path(value):
            yield value
    for name, value in launch.headers.items():
        if name.lower() not in PLAIN_HEADERS:
            shortest = _SHORTEST_SECRET if is_secret_name(name) else _SHORTEST_SETTING
            yield from (part for part in (value, value.rpartition(" ")[2]) if len(part) >= shortest)


def _is_path(value: str) -> bool:
    path = os.path.expanduser(value.partition(os.pathsep)[0])  # noqa: PTH111
    return os.path.exists(path) or (len(folder := os.path.dirname(path)) > 1 and os.path.isdir(folder))  # noqa: PTH110, PTH112, PTH120


def _pattern(value: str) -> str:
    """A plain word or number goes only where it stands alone."""
    pattern = "".join(map(_in_any_encoding, value))
    is_plain = len(value) < 16 and (value.isalpha() or value.isdigit())
    return rf"(?:(?<![^\W_])|(?<=\\[nrt])){pattern}(?![^\W_])" if is_plain else pattern


def _in_any_encoding(character: str) -> str:
    if character.isascii() and character.isalnum():
        return character
    percent = "".join(f"%{byte:02x}" for byte in character.encode(errors="replace"))
    escapes = [
        json.dumps(character)[1:-1],
        f"\\{character}",
        f"\\u{ord(character):04x}",
        percent,
        *"+" * (character == " "),
    ]
    encoded = "|".join(re.escape(escape) for escape in dict.fromkeys(escapes) if escape != character)
    return f"(?:(?i:{encoded})|{re.escape(character)})"
