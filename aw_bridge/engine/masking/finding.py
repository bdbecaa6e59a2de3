"""Which values of an environment or a config are secrets."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, unquote

from dotenv import dotenv_values

_SECRET_ENDING = re.compile(r"(?:password|passwd|pwd|secret|token|apikey|credentials?)$")
_SECRET_WORDS = {"key", "pass", "pw", "pat", "auth", "authorization", "oauth", "bearer", "cookie", "signature", "sig"}
_PASSWORD_NAME = re.compile(r"pass(?:w(?:or)?d|phrase)?$|_pwd?$|secret$", re.IGNORECASE)
_URL = re.compile(r"\w+://(?:[^/@\s:]*:(?P<password>[^/\s]+)@)?[^/?\s]*(?P<path>[^?\s]*)(?:\?(?P<query>[^#\s]*))?")
_SETTING = re.compile(r"(?:^|[;\s])(-{0,2}[A-Za-z][\w.-]*)(?:=|: ?)(?:Bearer |Basic )?([^=;/\s][^;\s]*)")
_RANDOM = r"(?=[A-Za-z]*\d)(?=\d*[A-Za-z])[A-Za-z0-9]{16,}|[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
_TOKEN = re.compile(rf"[\w.+=-]*?(?:{_RANDOM})[\w.+=-]*")
# A stand-in such as "anything" or "postgres" is a word that a conversation may use, and a path is no secret.
_NO_KEY = re.compile(r".{,5}|\d{,7}|[A-Z]?[a-z]{,15}|[A-Z]{,15}|[/~].*", re.DOTALL)
_NO_PASSWORD = re.compile(r".{,3}|[A-Za-z]{,6}|[/~].*|(?i:password|postgres|example)", re.DOTALL)
_TEMPLATES = (".example", ".sample", ".template", ".dist")
_MOST_FOLDERS = 10


def is_secret_name(name: str) -> bool:
    """By its last word: API_KEY and PGPASSWORD are, and AUTH_PROVIDER and maxTokens are not."""
    words = [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)]
    return bool(words) and (words[-1] in _SECRET_WORDS or any(_SECRET_ENDING.search(word) for word in words))


def is_token(text: str) -> bool:
    """Whether the text is a single word with a long random part."""
    return len(text) <= 2000 and _TOKEN.fullmatch(text) is not None


def in_variables(named: Iterable[tuple[str, str]]) -> Iterator[str]:
    """The keys and passwords in variables or headers: whole values, and the secret parts of URLs and of settings."""
    for name, value in named:
        found = [(name, re.sub(r"^(?:Bearer|Basic) ", "", value.strip())), *_SETTING.findall(value)]
        for url in _URL.finditer(value) if "://" in value else ():
            found += [("password", form(url["password"] or "")) for form in (str, unquote)]
            found += parse_qsl(url["query"] or "")
            if "hook" in name.lower():  # a webhook's path is its key
                yield from filter(is_token, url["path"].split("/"))
        for key, item in found:
            is_password = _PASSWORD_NAME.search(key) is not None
            if (is_password or is_secret_name(key)) and not (_NO_PASSWORD if is_password else _NO_KEY).fullmatch(item):
                yield item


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
