"""Finds the secrets among the values of an environment or a config."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, unquote

from dotenv import dotenv_values

from aw_bridge.util.secrets.files import TEMPLATE_SUFFIXES
from aw_bridge.util.values import members, parse_container

_SECRET_ENDING = re.compile(r"(?:password|passwd|pwd|secret|token|apikey|credentials?)$")
_SECRET_WORDS = {"key", "pass", "pw", "pat", "auth", "authorization", "oauth", "bearer", "cookie", "signature", "sig"}
_PASSWORD_NAME = re.compile(r"pass(?:w(?:or)?d|phrase)?$|_pwd?$|secret$", re.IGNORECASE)
_URL = re.compile(r"\w+://(?:[^/@\s:]*:(?P<password>[^/\s]+)@)?[^/?\s]*(?P<path>[^?\s]*)(?:\?(?P<query>[^#\s]*))?")
_SETTING = re.compile(r"(?:^|[;\s])(-{0,2}[A-Za-z][\w.-]*)(?:=|: ?)(?:Bearer |Basic )?([^=;/\s][^;\s]*)")
_RANDOM = r"(?=[A-Za-z]*\d)(?=\d*[A-Za-z])[A-Za-z0-9]{16,}|[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
_TOKEN = re.compile(rf"[\w.+=-]*?(?:{_RANDOM})[\w.+=-]*")
_LOOKS_RANDOM = re.compile(r"(?=.*\d)(?=.*[A-Za-z])(?!.*://)\S{10,}")
_CREDENTIALS = re.compile(r"(?:://|^(?!mailto:))(?P<user>[^\s:/@]*)(?::(?!//)(?P<password>\S+))?@(?=[\w\[])")
"""Matches the user and password in a URL, or in a connection string such as app:password@tcp(host)."""
_HOLDS_A_SECRET = re.compile(r"passw|passphrase|secret|token(?!iz)|keys?$|credential|^(?:pass|pwd?|pat|auth|dsn)$")
_METADATA_WORDS = {
    *"""dir encoding endpoint env expiry file header host id length limit name path provider sock ttl type uri url
    user username""".split()
}
"""A name that ends with one of these words describes a secret and does not hold it, as in TOKEN_URL."""
_NON_SECRET_KEY_KINDS = {*"cache foreign hash idempotency object partition primary project public range sort".split()}
# A placeholder such as "anything" or "postgres" is not masked, since a conversation may use the same word.
_PLACEHOLDER_KEY = re.compile(r".{,5}|\d{,7}|[A-Z]?[a-z]{,11}|[A-Z]{,11}", re.DOTALL)
_PLACEHOLDER_PASSWORD = re.compile(
    r".{,3}|[A-Za-z]{,5}|(?i:secret|password|postgres|example|program|system)", re.DOTALL
)
_STANDARD_HEADERS = re.compile(r"host|accept(-.*)?|content-.*|connection|cache-control|user-agent|mcp-.*|last-event-id")
_MAX_FOLDERS = 10


def is_secret_name(name: str) -> bool:
    """Whether a variable's name says that it holds a secret.

    API_KEY and PGPASSWORD do. AUTH_PROVIDER, TOKEN_URL, SORT_KEY and maxTokens don't.
    """
    *before, last = ["", *_words(name)]
    if last in _METADATA_WORDS or (last == "key" and before[-1] in _NON_SECRET_KEY_KINDS):
        return False
    return last in _SECRET_WORDS or any(_SECRET_ENDING.search(word) for word in (*before, last))


def _words(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)]


def is_token(text: str) -> bool:
    """Whether the text is a single word with a long random part."""
    return len(text) <= 2000 and _TOKEN.fullmatch(text) is not None


def is_standard_header(name: str) -> bool:
    """Whether a header is one of those that any HTTP client sends, and that hold no key."""
    return _STANDARD_HEADERS.fullmatch(name.lower()) is not None


def header_parts(headers: Iterable[tuple[str, str]]) -> list[tuple[str, str]]:
    """Return the fixed parts of the values of `--header`, which are those around {episode}, each with its name."""
    return [(name, part.strip(" :;,-_")) for name, value in headers for part in value.split("{episode}")]


def secrets_in_variables(named: Iterable[tuple[str, str]]) -> Iterator[str]:
    """Yield the secrets in variables or headers: whole values, and the secret parts of URLs and of settings."""
    for name, value in named:
        yield from _secrets_in_value(name, re.sub(r"^(?:Bearer|Basic) ", "", value.strip()))
        yield from secrets_in_variables(_named_strings(parse_container(value)))
        for key, item in _SETTING.findall(value):
            yield from _secrets_in_value(key, item)
        for found in _CREDENTIALS.finditer(value):
            for decode in (str, unquote):
                yield from _secrets_in_value("password", decode(found["password"] or ""))
            yield from filter(is_token, [found["user"]] if "://" in found[0] else [])
        for url in _URL.finditer(value) if "://" in value else ():
            yield from secrets_in_variables(parse_qsl(url["query"] or ""))
            if "hook" in f"{name} {url[0]}".lower():  # a webhook's path is its key
                yield from filter(is_token, url["path"].split("/"))


def _secrets_in_value(name: str, value: str) -> Iterator[str]:
    """Yield `value` if it is a secret, judging by its name and its shape."""
    words = _words(name)
    if _PASSWORD_NAME.search(name):
        is_secret = not _PLACEHOLDER_PASSWORD.fullmatch(value)
    elif is_secret_name(name):
        is_secret = not _PLACEHOLDER_KEY.fullmatch(value)
    else:  # as in STRIPE_KEY_LIVE, if the value looks random
        is_named = any(map(_HOLDS_A_SECRET.search, words)) and words[-1] not in _METADATA_WORDS
        is_secret = is_named and _LOOKS_RANDOM.fullmatch(value) is not None and _NON_SECRET_KEY_KINDS.isdisjoint(words)
    if is_secret and not (value.startswith(("/", "~", ".")) and is_path(value)):
        yield value
        yield from filter(_LOOKS_RANDOM.fullmatch, value.split(",")) if "," in value else ()


def _named_strings(value: Any) -> Iterator[tuple[str, str]]:
    for key, item in members(value):
        yield from [(str(key), item)] if isinstance(item, str) else _named_strings(item)


def is_path(value: str) -> bool:
    """Whether the value names a file, or a place in an existing folder. A key may start with a slash too."""
    path = os.path.expanduser(value.partition(os.pathsep)[0])  # noqa: PTH111
    return os.path.exists(path) or (len(folder := os.path.dirname(path)) > 1 and os.path.isdir(folder))  # noqa: PTH110, PTH112, PTH120


def in_config(value: Any, name: str = "") -> Iterator[str]:
    """Yield the secrets in a config's values, including those that are recognisable only by their shape."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield from in_config(item, str(key))
    elif isinstance(value, list):
        for before, item in pairwise(["", *value]):
            yield from in_config(item, before if isinstance(before, str) and before.startswith("-") else "")
    elif isinstance(value, str):
        yield from _secrets_in_text(value, name)


def _secrets_in_text(text: str, name: str) -> Iterator[str]:
    for url in _URL.finditer(text) if "://" in text else ():
        yield from (url["password"], unquote(url["password"])) if url["password"] else ()
        yield from filter(is_token, url["path"].split("/"))
        yield from (value for key, value in parse_qsl(url["query"] or "") if is_secret_name(key) or is_token(value))
    yield from (value for key, value in _SETTING.findall(text) if is_secret_name(key) or is_token(value))
    is_reference = name.lower().endswith("env_var") or text.startswith(("${", "{env:", "--"))
    if is_token(text) or (is_secret_name(name) and not is_reference):
        yield text


def dotenv_near(words: Iterable[str] = ()) -> dict[str, str]:
    """Return the variables that an agent may load from .env files.

    These are the nearest such file to the current folder, and the nearest to each script that is named in `words`.
    """
    return dict(_dotenv_items(words, ".env"))


def all_dotenvs_near(words: Iterable[str] = ()) -> list[tuple[str, str]]:
    """Like `dotenv_near`, but return pairs, and include the variables of files such as .env.local."""
    return list(_dotenv_items(words, ".env", ".env.*", "*.env"))


def _dotenv_items(words: Iterable[str], *patterns: str) -> Iterator[tuple[str, str]]:
    starts = [Path()]
    for word in words:
        with suppress(OSError, ValueError):  # a prompt is no valid path
            if Path(word).is_file():
                starts.append(Path(word).parent)
    for start in starts[:_MAX_FOLDERS]:
        with suppress(OSError, ValueError):
            folders = (start.absolute(), *start.absolute().parents)
            nearest = [*(folder for folder in folders if (folder / ".env").is_file()), folders[0]][0]
            files = {file for folder in (folders[0], nearest) for each in patterns for file in folder.glob(each)}
            for file in sorted(file for file in files if file.is_file() and not file.name.endswith(TEMPLATE_SUFFIXES)):
                yield from ((name, value) for name, value in dotenv_values(file, encoding="utf-8-sig").items() if value)
