"""Telling a config's secrets from its other values, and taking them out of whatever we write or print."""

import os
import re
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import Any
from urllib.parse import parse_qsl, quote, unquote

from aw_bridge.workflows.configs.entries import Launch

MASK = "[redacted]"
_SHORTEST = 6  # masking a shorter text would damage ordinary words
_SECRET_WORDS = {
    *("key", "apikey", "token", "secret", "secrets", "password", "passwd", "pass", "pat", "auth", "authorization"),
    *("oauth", "bearer", "credential", "credentials", "cookie", "signature", "sig", "dsn"),
}
_PLAIN_HEADERS = {"accept", "content-type", "user-agent", "accept-language", "mcp-protocol-version"}
_URL = re.compile(r"\w+://(?:[^/@\s:]*:(?P<password>[^/\s]+)@)?[^/?\s]*(?P<path>[^?\s]*)(?:\?(?P<query>[^#\s]*))?")
_TOKEN = re.compile(r"(?=.*\d)(?=.*[A-Za-z])[\w+=-]{20,}")


def is_secret_name(name: str) -> bool:
    words = re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)
    return any(word.lower() in _SECRET_WORDS for word in words)


class Secrets:
    """Not every value of `env` is a secret: a server may rightly name its time zone or its folder in a description."""

    def __init__(self, launches: Iterable[Launch], data: Any, inputs: Iterable[str] = ()) -> None:
        found = {*inputs, *_in_data(data, "")}
        found.update(value for name, value in os.environ.items() if is_secret_name(name) and _TOKEN.search(value))
        for launch in launches:
            found.update(_in_data([launch.env, launch.command, launch.url], ""))
            for name, value in launch.headers.items():
                if name.lower() not in _PLAIN_HEADERS:
                    found.update((value, value.rpartition(" ")[2]))
        found = {form for value in found if len(value) >= _SHORTEST for form in (value, quote(value, safe=""))}
        self._pattern = re.compile("|".join(map(re.escape, sorted(found, key=len, reverse=True))) or "(?!)")

    def mask(self, value: Any) -> Any:
        if isinstance(value, str):
            return self._pattern.sub(MASK, value)
        if isinstance(value, dict):
            return {key: self.mask(item) for key, item in value.items()}
        return [self.mask(item) for item in value] if isinstance(value, list) else value


def _in_data(value: Any, name: str) -> Iterator[str]:
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _in_data(item, str(key))
    elif isinstance(value, list):
        for before, item in pairwise(["", *value]):
            yield from _in_data(item, before if isinstance(before, str) and before.startswith("-") else "")
    elif isinstance(value, str):
        yield from _in_text(value, name)


def _in_text(text: str, name: str) -> Iterator[str]:
    if url := _URL.search(text):
        yield from (url["password"], unquote(url["password"])) if url["password"] else ()
        yield from (part for part in url["path"].split("/") if _TOKEN.fullmatch(part))
        for key, value in parse_qsl(url["query"] or ""):
            yield from _in_text(value, key)
    elif setting := re.fullmatch(r"(-{0,2}[\w.-]+)(?:=|: ?)(?:Bearer |Basic )?([^=].*)", text):
        yield from _in_text(setting[2], setting[1])
    if (is_secret_name(name) and not _only_names_one(name, text)) or (
        _TOKEN.fullmatch(text) and "-server-" not in text
    ):
        yield text


def _only_names_one(name: str, text: str) -> bool:
    """A reference, a kind of login or a flag is not itself a secret."""
    return (
        name.lower().endswith(("env_var", "type", "mode", "method"))
        or text.startswith(("$", "{", "--"))
        or text
        in (
            "oauth",
            "bearer",
        )
    )
