"""Masks secrets in text and in JSON values."""

import json
import os
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cache, lru_cache
from typing import Any, Self

from aw_bridge.util.secrets.files import MASK, SURELY_SECRET, without_tokens
from aw_bridge.util.secrets.schemas import with_masked_schemas
from aw_bridge.util.secrets.variables import (
    all_dotenvs_near,
    header_parts,
    is_secret_name,
    is_standard_header,
    secrets_in_variables,
)

_PROSE_KEYS = ("description", "instructions", "title")
_ORDINARY = re.compile(r"[A-Z]?[a-z]{1,15}|[A-Z]{1,15}|.{,5}")
_MIN_CHARS_IN_MESSAGE = 4


def _never(secret: str) -> bool:
    return False


@dataclass
class Masker:
    """Replaces secrets with a mask. It knows some secrets by value, and recognises others by their shape."""

    secrets: set[str] = field(default_factory=set)
    ordinary_secrets: set[str] = field(default_factory=set)
    """Secrets that are ordinary words. They are masked only where they are assigned, as in a URL.

    Otherwise the password "postgres" would rename the tool postgres_query.
    """
    settings: set[str] = field(default_factory=set)
    """The values of a real server's other variables and headers.

    One may be a secret under a harmless name, and the server's results may quote it.
    """
    is_public: Callable[[str], bool] = field(default=_never, compare=False)

    @classmethod
    def of_environment(cls, command: Iterable[str] = ()) -> Self:
        """Build a masker for the secrets in the environment and in the .env files that we or `command` may load."""
        return cls(set(secrets_in_variables([*os.environ.items(), *all_dotenvs_near(command)])))

    def copy(self) -> "Masker":
        return Masker(set(self.secrets), set(self.ordinary_secrets), set(self.settings))

    def except_in(self, text: Callable[[], str]) -> Self:
        """Return a view of this masker that does not mask the values which appear in a text. That is made if needed."""
        return replace(self, is_public=cache(lambda value: value in text()))

    def add_variables(self, named: Iterable[tuple[str, str]]) -> None:
        """Add the secrets that are found in these (name, value) pairs."""
        self.secrets |= set(secrets_in_variables(named))

    def add_headers(self, headers: Iterable[tuple[str, str]]) -> None:
        """Add the values of `--header`. Any long word in a non-standard header is masked, since it may be a key."""
        for name, value in header_parts(headers):
            self.add_variables([(name, value)])
            if not is_standard_header(name):
                self.settings.update(re.findall(r"[^\s;,=]{8,}", value))

    def add_secrets(self, values: Iterable[str]) -> None:
        given = set(filter(None, values))
        self.ordinary_secrets |= set(filter(_ORDINARY.fullmatch, given))
        self.secrets |= given - self.ordinary_secrets

    def add_all_of(self, other: "Masker") -> None:
        self.secrets |= other.secrets
        self.ordinary_secrets |= other.ordinary_secrets
        self.settings |= other.settings

    def may_be_in(self, texts: Iterable[str]) -> bool:
        """Test quickly for known secrets. If this is False, the texts hold none in any encoding."""
        parts = list(map(_invariant_part, self.secrets | self.ordinary_secrets))
        return bool(parts) and any(part in text for text in texts for part in parts)

    def restorer(self, texts: Iterable[str]) -> Callable[[str], str]:
        """Return a function that puts the secret found in `texts` back in place of the masks in a reply.

        The function does nothing unless the texts hold exactly one secret.
        """
        held = {value for text in texts for value in self.secrets if value in text and not self.is_public(value)}
        return (lambda reply: reply.replace(MASK, min(held))) if len(held) == 1 else str

    def mask_known(self, value: Any) -> Any:
        """Mask the known secrets in a text or a JSON value. Use it for data that must stay usable, such as a step."""
        if not (self.secrets or self.ordinary_secrets):
            return value
        if isinstance(value, str):
            text = self._mask(value, self.secrets, _pattern_anywhere)
            return self._mask(text, self.ordinary_secrets, _pattern_where_assigned)
        if isinstance(value, dict):
            # A key that is a plain word is a field's name, even if a password is the same word.
            return {
                key if key.isalpha() else self.mask_known(key): self.mask_known(item) for key, item in value.items()
            }
        return [self.mask_known(item) for item in value] if isinstance(value, list | tuple) else value

    def mask_likely(self, value: Any, name: str = "") -> Any:
        """Mask both known and likely secrets. Use it for what a real server returned or an agent printed."""
        if isinstance(value, dict):
            return {self.mask_likely(key): self.mask_likely(item, key) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self.mask_likely(item, name) for item in value]
        if isinstance(value, str):
            is_named_token = bool(name) and without_tokens(f"{name}: {value[:300]}", MASK).startswith(f"{name}: {MASK}")
            if (is_named_token and is_secret_name(name)) or (value and SURELY_SECRET.search(name)):
                return MASK
            return without_tokens(self.mask_known(self._mask(value, self.settings, _pattern_anywhere)), MASK)
        return MASK if type(value) is int and str(value) in self.settings else value

    def mask_listing(self, value: Any, name: str = "") -> Any:
        """Mask a real server's tool list. It must stay usable, so in names only known secrets are masked."""
        if name == "_meta":
            return self.mask_likely(value)
        if isinstance(value, dict):
            listed = with_masked_schemas(value, self.mask_likely)
            return {key: self.mask_listing(item, key) for key, item in listed.items()}
        if isinstance(value, list):
            return [self.mask_listing(item) for item in value]
        return self.mask_likely(value) if name in _PROSE_KEYS and isinstance(value, str) else self.mask_known(value)

    def message(self, text: str) -> str:
        """Mask an error message aggressively, since masking too much does no harm there."""
        words = [word for word in self.ordinary_secrets if len(word) >= _MIN_CHARS_IN_MESSAGE]
        return self._mask(self.mask_likely(text), words, re.escape)

    def _mask(self, text: str, values: Iterable[str], pattern: Callable[[str], str]) -> str:
        # A plain search first, since nearly every text holds no secret, and every call's prompt comes through here.
        present = [value for value in values if _invariant_part(value) in text and not self.is_public(value)]
        return re.sub("|".join(map(pattern, sorted(present, key=len, reverse=True))), MASK, text) if present else text


@lru_cache(maxsize=1024)
def _invariant_part(value: str) -> str:
    """Return the longest part of a value that is the same in every encoding."""
    return str(max(re.findall("[A-Za-z0-9]*", value), key=len))


def _pattern_where_assigned(value: str) -> str:
    return rf"(?<=[:=]){_pattern_in_any_encoding(value)}(?=[@;&]|$)"


def _pattern_anywhere(value: str) -> str:
    """Return a pattern that matches a secret anywhere. A plain word or number only matches where it stands alone."""
    is_plain = len(value) < 16 and (value.isalpha() or value.isdigit())
    pattern = _pattern_in_any_encoding(value)
    return rf"(?:(?<![^\W_])|(?<=\\[nrt])){pattern}(?![^\W_])" if is_plain else pattern


@lru_cache(maxsize=1024)
def _pattern_in_any_encoding(value: str) -> str:
    """Return a pattern that matches a value as it is, escaped for JSON or a shell, or encoded for a URL."""
    return "".join(char if char.isascii() and char.isalnum() else _char_pattern(char) for char in value)


def _char_pattern(char: str) -> str:
    percent = "".join(f"%{byte:02x}" for byte in char.encode(errors="replace"))
    escapes = {json.dumps(char)[1:-1], f"\\{char}", f"\\u{ord(char):04x}", percent, "+" if char == " " else char}
    encoded = "|".join(map(re.escape, sorted(escapes - {char})))
    return f"(?:(?i:{encoded})|{re.escape(char)})"
