"""The settings that commands share. A flag overrides the environment, which overrides the world."""

import os
import re
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Self
from urllib.parse import urlsplit

from aw_bridge.engine.domain import agentworld
from aw_bridge.models.openai_compatible import Endpoint, only_model
from aw_bridge.models.settings import ModelSettings, as_one_text
from aw_bridge.util.documents.text import read_text, user_path
from aw_bridge.util.errors import InputError
from aw_bridge.util.values import parse_seconds
from aw_bridge.wiring.prompt_format import as_trained

API_KEY = "AW_BRIDGE_API_KEY"
JUDGE, JUDGE_URL = "AW_BRIDGE_JUDGE", "AW_BRIDGE_JUDGE_URL"
JUDGE_API_KEY = "AW_BRIDGE_JUDGE_API_KEY"
USER_MODEL, USER_URL = "AW_BRIDGE_USER_MODEL", "AW_BRIDGE_USER_URL"
USER_API_KEY = "AW_BRIDGE_USER_API_KEY"
TEACHER_API_KEY = "AW_BRIDGE_TEACHER_API_KEY"
AUTHOR_API_KEY = "AW_BRIDGE_AUTHOR_API_KEY"
TOKEN = "AW_BRIDGE_TOKEN"
DEFAULT_STORE = ".aw-bridge/episodes.db"
_UNEXPANDED = re.compile(r"\$\{.*\}|\$[A-Z_]+|\{env:.*\}")


@dataclass(frozen=True)
class Options:
    """The options that choose the world model and the store.

    Each field has a flag and an environment variable: `base_url` has `--base-url` and `AW_BRIDGE_BASE_URL`.
    """

    model: str | None = None
    base_url: str | None = None
    api_key_file: str | None = None
    model_timeout: str | None = None
    store: str | None = None

    @classmethod
    def in_force(cls, **flags: object) -> Self:
        """Return the options that apply: each flag that was given, and otherwise its environment variable."""
        texts = {name: as_one_text(value) for name, value in flags.items()}
        given = {name: str(value) for name, value in texts.items() if value is not None}
        inherited = {field.name: variable(f"AW_BRIDGE_{field.name.upper()}") for field in fields(cls)}
        if "model" in given and kind_of(given["model"]) != kind_of(inherited["model"] or given["model"]):
            del inherited["base_url"]  # it belongs to the model that the flag replaces
        return cls(**inherited | given)

    @property
    def store_path(self) -> Path:
        return user_path(self.store or DEFAULT_STORE).absolute()

    def api_key(self) -> str | None:
        key = read_text(user_path(self.api_key_file)) if self.api_key_file else variable(API_KEY)
        if key and not re.fullmatch(r"[ -~]*", key.strip()):
            raise InputError(f"{self.api_key_file or API_KEY} should hold the key alone, on one line.")
        return key.strip() if key else None

    def model_settings(self, world: ModelSettings) -> ModelSettings:
        """Return a world's model settings with these options applied.

        If there is a URL but no name, this asks that server for the name of its model.
        """
        name = self.model or world.name
        base_url = self.base_url or (world.base_url if kind_of(name) == kind_of(world.name or name) else None)
        if kind_of(name) == "local":
            base_url = None
        if base_url:
            urls = ModelSettings(base_url=base_url).base_urls or [base_url]
            base_url = ",".join(checked_url(url, add_version=kind_of(name) == "server") for url in urls)
            name = name or only_model(Endpoint(base_url.partition(",")[0], self.api_key())) or agentworld.MODEL_NAME
        chosen = {"name": name, "base_url": base_url, "timeout": self._timeout or world.timeout}
        return as_trained(world.model_copy(update=chosen))

    @property
    def _timeout(self) -> float | None:
        if self.model_timeout is None:
            return None
        if not (seconds := parse_seconds(self.model_timeout)):
            raise InputError(f"The model timeout is a number of seconds above 0, not {self.model_timeout!r}.")
        return seconds


def variable(name: str) -> str | None:
    """Return an environment variable's value, or None if it is unset or empty.

    A reference such as `${KEY}` also counts as unset, since a client that does not expand variables passes that on.
    """
    value = os.environ.get(name)
    return None if not value or _UNEXPANDED.fullmatch(value) else value


def kind_of(name: str | None) -> str:
    """Return how a named model is run: `local`, `litellm` or `server`."""
    prefix = (name or "").partition(":")[0]
    return prefix if prefix in ("local", "litellm") else "server"


def checked_url(url: str, *, add_version: bool, key: str = API_KEY) -> str:
    """Validate and normalise a base URL.

    `add_version` appends `/v1` to a URL with no path. `key` is the variable to suggest for credentials.
    """
    if "@" in url.partition("//")[2].partition("/")[0] or "?" in url:
        raise InputError(f"A base URL can't hold a password or a query, since it is written to files. Use {key}.")
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid:
        raise InputError(f"{url!r} is not a base URL. It looks like http://127.0.0.1:8000/v1.")
    url = url.rstrip("/").removesuffix("/chat/completions")
    return f"{url}/v1" if add_version and not parts.path.strip("/") else url
