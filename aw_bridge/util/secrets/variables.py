"""Which values of an environment or a config are secrets."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, unquote

from dotenv import dotenv_values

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
"""The user and password in a URL, or in a connection string such as app:password@tcp(host)."""
_HOLDS_A_SECRET = re.compile(r"passw|passphrase|secret|token(?!iz)|keys?$|credential|^(?:pass|pwd?|pat|auth|dsn)$")
_DESCRIBES_ONE = {
    *"""dir encoding endpoint env expiry file header host id length limit name path provider sock ttl type uri url
    user username""".split()
}
"""Last words that make a name be about a secret, as in TOKEN_URL."""
_OTHER_KEYS = {*"cache foreign hash idempotency object partition primary project public range sort".split()}
# A stand-in such as "anything" or "postgres" is a word that a conversation may use.
_NO_KEY = re.compile(r".{,5}|\d{,7}|[A-Z]?[a-z]{,11}|[A-Z]{,11}", re.DOTALL)
_NO_PASSWORD = re.compile(r".{,3}|[A-Za-z]{,5}|(?i:secret|password|postgres|example|program|system)", re.DOTALL)
_TEMPLATES = (".example", ".sample", ".template", ".dist")
_MOST_FOLDERS = 10


def is_secret_name(name: str) -> bool:
    """API_KEY and PGPASSWORD are, and AUTH_PROVIDER, TOKEN_URL, SORT_KEY and maxTokens are not."""
    *before, last = ["", *_words(name)]
    if last in _DESCRIBES_ONE or (last == "key" and before[-1] in _OTHER_KEYS):
        return False
    return last in _SECRET_WORDS or any(_SECRET_ENDING.search(word) for word in (*before, last))


def _words(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)]


def is_token(text: str) -> bool:
    """Whether the text is a single word with a long random part."""
    return len(text) <= 2000 and _TOKEN.fullmatch(text) is not None


def in_variables(named: Iterable[tuple[str, str]]) -> Iterator[str]:
    """The keys and passwords in variables or headers: whole values, and the secret parts of URLs and of settings."""
    for name, value in named:
        yield from _whole_value(name, re.sub(r"^(?:Bearer|Basic) ", "", value.strip()))
        yield from in_variables(_texts(parse_container(value)))
        for key, item in _SETTING.findall(value):
            yield from _whole_value(key, item)
        for found in _CREDENTIALS.finditer(value):
            yield from (secret for form in (str, unquote) for secret in _whole_value("password", form(found[2] or "")))
            yield from filter(is_token, [found["user"]] if "://" in found[0] else [])
        for url in _URL.finditer(value) if "://" in value else ():
            yield from in_variables(parse_qsl(url["query"] or ""))
            if "hook" in f"{name} {url[0]}".lower():  # a webhook's path is its key
                yield from filter(is_token, url["path"].split("/"))


def _whole_value(name: str, value: str) -> Iterator[str]:
    words = _words(name)
    if _PASSWORD_NAME.search(name):
        is_secret = not _NO_PASSWORD.fullmatch(value)
    elif is_secret_name(name):
        is_secret = not _NO_KEY.fullmatch(value)
    else:  # as in STRIPE_KEY_LIVE, if the value looks the part
        is_named = any(map(_HOLDS_A_SECRET.search, words)) and words[-1] not in _DESCRIBES_ONE
        is_secret = is_named and _LOOKS_RANDOM.fullmatch(value) is not None and _OTHER_KEYS.isdisjoint(words)
    if is_secret and not (value.startswith(("/", "~", ".")) and is_path(value)):
        yield value
        yield from filter(_LOOKS_RANDOM.fullmatch, value.split(",")) if "," in value else ()


def _texts(value: Any) -> Iterator[tuple[str, str]]:
    for key, item in members(value):
        yield from [(str(key), item)] if isinstance(item, str) else _texts(item)


def is_path(value: str) -> bool:
    """Whether the value names a file, or a place in an existing folder. A key may start with a slash too."""
    path = os.path.expanduser(value.partition(os.pathsep)[0])  # noqa: PTH111
    return os.path.exists(path) or (len(folder := os.path.dirname(path)) > 1 and os.path.isdir(folder))  # noqa: PTH110, PTH112, PTH120


def in_config(value: Any, name: str = "") -> Iterator[str]:
    """The secrets in a config's values, also those that only their shape gives away."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield from in_config(item, str(key))
    elif isinstance(value, list):
        for before, item in pairwise(["", *value]):
            yield from in_config(item, before if isinstance(before, str) and before.startswith("-") else "")
    elif isinstance(value, str):
        yield from _in_text(value, name)


def _in_text(text: str, name: str) -> Iterator[str]:
    for url in _URL.finditer(text) if "://" in text else ():
        yield from (url["password"], unquote(url["password"])) if url["password"] else ()
        yield from filter(is_token, url["path"].split("/"))
        yield from (value for key, value in parse_qsl(url["query"] or "") if is_secret_name(key) or is_token(value))
    yield from (value for key, value in _SETTING.findall(text) if is_secret_name(key) or is_token(value))
    only_names_one = name.lower().endswith("env_var") or text.startswith(("${", "{env:", "--"))
    if is_token(text) or (is_secret_name(name) and not only_names_one):
        yield text


def dotenv_near(words: Iterable[str] = ()) -> dict[str, str]:
    """What an agent may load from .env: the nearest such file to the current folder, and to each script in `words`."""
    return dict(_dotenv_items(words, ".env"))


def all_dotenvs_near(words: Iterable[str] = ()) -> list[tuple[str, str]]:
    """Like `dotenv_near`, with the variables of files such as .env.local too."""
    return list(_dotenv_items(words, ".env", ".env.*", "*.env"))


def _dotenv_items(words: Iterable[str], *patterns: str) -> Iterator[tuple[str, str]]:
    starts = [Path()]
    for word in words:
        with suppress(OSError, ValueError):  # a prompt is no valid path
            starts += [Path(word).parent] if Path(word).is_file() else []
    for start in starts[:_MOST_FOLDERS]:
        with suppress(OSError, ValueError):
            folders = (start.absolute(), *start.absolute().parents)
            nearest = [*(folder for folder in folders if (folder / ".env").is_file()), folders[0]][0]
            files = {file for folder in (folders[0], nearest) for each in patterns for file in folder.glob(each)}
            for file in sorted(file for file in files if file.is_file() and not file.name.endswith(_TEMPLATES)):
                yield from ((name, value) for name, value in dotenv_values(file, encoding="utf-8-sig").items() if value)
