"""The one masker. It knows some secrets by their value, and finds others by their shape."""

import json
import os
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cache, lru_cache
from typing import Any, Self

from aw_bridge.util.secrets.files import MASK, SURELY_SECRET, without_tokens
from aw_bridge.util.secrets.variables import all_dotenvs_near, in_variables, is_secret_name

_PROSE = ("description", "instructions", "title")
_ORDINARY = re.compile(r"[A-Z]?[a-z]{1,15}|[A-Z]{1,15}|.{,5}")
_SHORTEST_IN_A_MESSAGE = 4


def _never(secret: str) -> bool:
    return False


@dataclass
class Masker:
    secrets: set[str] = field(default_factory=set)
    ordinary_secrets: set[str] = field(default_factory=set)
    """Masked only where they are set, as in a URL: the password "postgres" must not rename the tool postgres_query."""
    settings: set[str] = field(default_factory=set)
    """A real server's other variables and headers. Its results may quote one that is secret under a harmless name."""
    is_public: Callable[[str], bool] = field(default=_never, compare=False)

    @classmethod
    def of_environment(cls, command: Iterable[str] = ()) -> Self:
        """With the secrets of this process's variables, and of the .env files that it or `command` may load."""
        return cls(set(in_variables([*os.environ.items(), *all_dotenvs_near(command)])))

    def copy(self) -> "Masker":
        return Masker(set(self.secrets), set(self.ordinary_secrets), set(self.settings))

    def except_in(self, text: str) -> Self:
        """A view of this masker that leaves alone the values which `text` holds."""
        return replace(self, is_public=cache(lambda value: value in text))

    def add_variables(self, named: Iterable[tuple[str, str]]) -> None:
        self.secrets |= set(in_variables(named))

    def add_secrets(self, values: Iterable[str]) -> None:
        given = set(filter(None, values))
        self.ordinary_secrets |= set(filter(_ORDINARY.fullmatch, given))
        self.secrets |= given - self.ordinary_secrets

    def add_all_of(self, other: "Masker") -> None:
        self.secrets |= other.secrets
        self.ordinary_secrets |= other.ordinary_secrets
        self.settings |= other.settings

    def may_be_in(self, *texts: str) -> bool:
        """A quick test. If it is False, the texts hold no known secret in any encoding."""
        parts = map(_telltale, self.secrets | self.ordinary_secrets)
        return any(part in text for part in parts for text in texts)

    def restorer(self, texts: Iterable[str]) -> Callable[[str], str]:
        """A function that puts these texts' one secret back into a reply. If they hold several, it does nothing."""
        held = {value for text in texts for value in self.secrets if value in text and not self.is_public(value)}
        return (lambda reply: reply.replace(MASK, min(held))) if len(held) == 1 else str

    def known(self, value: Any) -> Any:
        """A text or a JSON value without the known secrets. Use it for what has to go on working, such as a step."""
        if not (self.secrets or self.ordinary_secrets):
            return value
        if isinstance(value, str):
            text = self._without(value, self.secrets, _anywhere)
            return self._without(text, self.ordinary_secrets, _where_it_is_set)
        if isinstance(value, dict):
            # A key that is a plain word is a field's name, even if a password is the same word.
            return {key if key.isalpha() else self.known(key): self.known(item) for key, item in value.items()}
        return [self.known(item) for item in value] if isinstance(value, list | tuple) else value

    def likely(self, value: Any, name: str = "") -> Any:
        """Also without whatever may be a secret. Use it for what a real server returned or an agent printed."""
        if isinstance(value, dict):
            return {self.likely(key): self.likely(item, key) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self.likely(item, name) for item in value]
        if isinstance(value, str):
            is_named_token = bool(name) and without_tokens(f"{name}: {value[:300]}", MASK).startswith(f"{name}: {MASK}")
            if (is_named_token and is_secret_name(name)) or (value and SURELY_SECRET.search(name)):
                return MASK
            return without_tokens(self.known(self._without(value, self.settings, _anywhere)), MASK)
        return MASK if type(value) is int and str(value) in self.settings else value

    def listed(self, value: Any, name: str = "") -> Any:
        """For a real server's tool list, which has to go on working: only its prose loses likely secrets."""
        if isinstance(value, dict):
            return {key: self.listed(item, key) for key, item in value.items()}
        if isinstance(value, list):
            return [self.listed(item) for item in value]
        return self.likely(value) if name in _PROSE and isinstance(value, str) else self.known(value)

    def message(self, text: str) -> str:
        """For an error message, where masking too much does no harm."""
        words = [word for word in self.ordinary_secrets if len(word) >= _SHORTEST_IN_A_MESSAGE]
        return self._without(self.likely(text), words, re.escape)

    def _without(self, text: str, values: Iterable[str], pattern: Callable[[str], str]) -> str:
        # A plain search first, since nearly every text holds no secret, and every call's prompt comes through here.
        present = [value for value in values if _telltale(value) in text and not self.is_public(value)]
        return re.sub("|".join(map(pattern, sorted(present, key=len, reverse=True))), MASK, text) if present else text


@lru_cache(maxsize=1024)
def _telltale(value: str) -> str:
    """The longest part of a value that is the same in every encoding."""
    return str(max(re.findall("[A-Za-z0-9]*", value), key=len))


def _where_it_is_set(value: str) -> str:
    return rf"(?<=[:=]){_in_any_encoding(value)}(?=[@;&]|$)"


def _anywhere(value: str) -> str:
    """A plain word or number goes only where it stands alone."""
    is_plain = len(value) < 16 and (value.isalpha() or value.isdigit())
    pattern = _in_any_encoding(value)
    return rf"(?:(?<![^\W_])|(?<=\\[nrt])){pattern}(?![^\W_])" if is_plain else pattern


@lru_cache(maxsize=1024)
def _in_any_encoding(value: str) -> str:
    """A pattern for the value as it is, as JSON or a shell escapes it, and as a URL has it."""
    return "".join(char if char.isascii() and char.isalnum() else _escaped_or_not(char) for char in value)


def _escaped_or_not(char: str) -> str:
    percent = "".join(f"%{byte:02x}" for byte in char.encode(errors="replace"))
    escapes = {json.dumps(char)[1:-1], f"\\{char}", f"\\u{ord(char):04x}", percent, "+" if char == " " else char}
    encoded = "|".join(map(re.escape, sorted(escapes - {char})))
    return f"(?:(?i:{encoded})|{re.escape(char)})"
