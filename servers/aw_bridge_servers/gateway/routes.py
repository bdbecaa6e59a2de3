"""Where a model call goes, and whether its key goes with it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from yarl import URL

from aw_bridge_servers.gateway.apis import api_at

POLICY_API_KEY = "AW_BRIDGE_POLICY_API_KEY"
FIXED = "fixed"
NOWHERE = "http://replay.invalid/v1"
"""The policy URL of a replay, which is never contacted."""
_FIXED_URL = "x-aw-bridge-url"
_BASES = {"OPENAI_BASE_URL": "/v1", "OPENAI_API_BASE": "/v1", "ANTHROPIC_BASE_URL": ""}
"""The variables that hold a base URL, each with the path that clients expect it to end in."""
_KEYS = ("OPENAI_API_KEY", "ANTHROPIC_API_KEY")
_NO_KEY = "aw-bridge-no-key"
_HARMLESS = ("content-type", "content-encoding", "accept", "user-agent", "anthropic-version", "anthropic-beta")
_OTHER_SERVICES = re.compile(r"/(?:embeddings|audio|images|moderations|files|vector_stores)\b")


class Destination(NamedTuple):
    """The URL and the headers with which a request is forwarded."""

    url: URL
    headers: dict[str, str]
    withheld: bool = False
    """Whether the agent's key was kept back, since it was meant for another host."""


@dataclass(frozen=True)
class Routes:
    """The settings that decide where each of an agent's model calls goes."""

    environment: Mapping[str, str]
    """The agent's environment, as it would have been without aw-bridge."""
    dotenv: Mapping[str, str]
    """The variables that the agent may load from its `.env` file. A variable that aw-bridge sets wins over these."""
    url: str | None = None
    """The policy's base URL. Without one, a call goes where the agent would have sent it."""
    model: str | None = None
    needs_no_key: bool = False
    tokens: bool | None = None
    """Whether to ask for token ids. None asks the servers that are known to give them."""

    def variables(self, gateway: str) -> dict[str, str]:
        """Return the environment variables that point an agent's model clients at the `gateway` URL."""
        # With no policy URL, a variable that the user left unset stays so. Setting it would hide the agent's own
        # default, from its code or its .env file, and its key would go to the wrong provider. The hook sees those.
        added = {
            name: f"{gateway}/{name.lower()}{ending}" for name, ending in _BASES.items() if self.url or self._base(name)
        }
        # Clients refuse to start without a key. An agent that has one may choose its provider by which it has.
        has_key = any(self.environment.get(name) or name in self.dotenv for name in _KEYS)
        if (self.url or self.needs_no_key) and not has_key:
            added |= dict.fromkeys(_KEYS, _NO_KEY)
        return added

    def destination(self, route: str, rest: str, query: str, given: Mapping[str, str]) -> Destination | None:
        """Return where to forward a request that came in on `route` with the `given` headers, or None if nowhere."""
        headers = {name: value for name, value in given.items() if name != _FIXED_URL and _NO_KEY not in value}
        if route == FIXED:
            intended = _http_url(given.get(_FIXED_URL))
            if intended is None or (api := api_at(intended.path)) is None:
                return None
            path = api.path
        elif (variable := route.upper()) in _BASES:
            path = rest.removeprefix("/v1")
            aliases = [variable, *(name for name in _BASES if _BASES[name] == _BASES[variable])]
            base = next(filter(None, (self._base(name) or _http_url(self.dotenv.get(name)) for name in aliases)), None)
            intended = base and _join_url(base, rest.removeprefix(_BASES[variable]), query)
        else:
            return None
        if self.url is None or (intended and _OTHER_SERVICES.match(path)):
            return Destination(intended, headers) if intended else None
        return self._at_policy(URL(self.url), path, intended, query, headers)

    def _at_policy(
        self, policy: URL, path: str, intended: URL | None, query: str, headers: dict[str, str]
    ) -> Destination:
        is_anthropic = path.startswith("/messages")
        if is_anthropic and not policy.path.endswith("/v1"):
            path = f"/v1{path}"
        key = self.environment.get(POLICY_API_KEY)
        withheld = intended is not None and _origin(intended) != _origin(policy)
        if key or withheld:
            headers, query = {name: value for name, value in headers.items() if name in _HARMLESS}, ""
        elif intended:
            query = intended.raw_query_string
        if key:
            headers |= {"authorization": f"Bearer {key}"} | ({"x-api-key": key} if is_anthropic else {})
        return Destination(_join_url(policy, path, query), headers, withheld and not key)

    def _base(self, variable: str) -> URL | None:
        return _http_url(self.environment.get(variable))


def _http_url(text: str | None) -> URL | None:
    try:
        url = URL((text or "").strip())
        return url if url.scheme in ("http", "https") and url.host and url.port else None
    except ValueError:
        return None


def _join_url(base: URL, path: str, query: str) -> URL:
    url = base.with_path(base.path.rstrip("/") + path, keep_query=True)
    return url.update_query(query) if query else url


def _origin(url: URL) -> tuple[str, str | None, int | None]:
    return url.scheme, "127.0.0.1" if url.host == "localhost" else url.host, url.port
