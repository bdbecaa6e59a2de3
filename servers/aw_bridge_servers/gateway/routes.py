"""Where a model call goes, and whether its key goes with it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from yarl import URL

from aw_bridge_servers.gateway import gemini
from aw_bridge_servers.gateway.apis import CHAT, api_at
from aw_bridge_servers.gateway.side_calls import service_at

POLICY_API_KEY = "AW_BRIDGE_POLICY_API_KEY"
FIXED = "fixed"
NOWHERE = "http://replay.invalid/v1"
"""The policy URL of a replay, which is never contacted."""
_FIXED_URL = "x-aw-bridge-url"
_BASES = {"OPENAI_BASE_URL": "/v1", "OPENAI_API_BASE": "/v1", "ANTHROPIC_BASE_URL": ""}
"""The variables that hold a base URL, each with the path that clients expect it to end in."""
_KEYS = ("OPENAI_API_KEY", "ANTHROPIC_API_KEY")
_GEMINI_KEYS = ("GEMINI_API_KEY", "GOOGLE_API_KEY")
_NO_KEY = "aw-bridge-no-key"
_HARMLESS = ("content-type", "content-encoding", "accept", "user-agent", "anthropic-version", "anthropic-beta")
_OTHER_SERVICES = re.compile(r"/(?:embeddings|audio|images|moderations|files|vector_stores)\b")


class Destination(NamedTuple):
    """The URL and the headers with which a request is forwarded."""

    url: URL
    headers: dict[str, str]
    withheld: bool = False
    """Whether the agent's key was kept back, since it was meant for another host."""
    gemini_call: gemini.GeminiCall | None = None
    """What the URL of a Gemini call said. At the policy, `url` is then that of Chat Completions."""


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
    is_offline: bool = False
    """Whether this is a replay that may contact no provider."""
    recorded_apis: frozenset[str] = frozenset()
    """In a replay, the APIs that the recorded agent called."""

    def variables(self, gateway: str) -> dict[str, str]:
        """Return the environment variables that point an agent's model clients at the `gateway` URL."""
        # With no policy URL, a variable that the user left unset stays so. Setting it would hide the agent's own
        # default, from its code or its .env file, and its key would go to the wrong provider. The hook sees those.
        added = {
            name: f"{gateway}/{name.lower()}{ending}" for name, ending in _BASES.items() if self.url or self._base(name)
        }
        return added | dict.fromkeys(self._missing_keys() if self.url or self.needs_no_key else (), _NO_KEY)

    def _missing_keys(self) -> list[str]:
        """Return the variables that need a placeholder, since clients refuse to start without a key.

        An agent that has a key may choose its provider by which it has, so it gets no more than it needs.
        """

        def lacks(*names: str) -> bool:
            return not any(self.environment.get(name) or name in self.dotenv for name in names)

        missing = [*_KEYS] if lacks(*_KEYS) and self.recorded_apis != {"gemini"} else []
        may_use_gemini = "gemini" in self.recorded_apis if self.recorded_apis else lacks(*_KEYS)
        return [*missing, _GEMINI_KEYS[0]] if may_use_gemini and lacks(*_GEMINI_KEYS) else missing

    def why_not_unrouted(self, api: str, url: str) -> str | None:
        """Return why the agent must not call a model API that the gateway can't route, or None if it may."""
        stopped = f"The agent was stopped before it called {api} ({url})."
        remedy = "Have it use Chat Completions, Responses, Anthropic's Messages or Gemini's generateContent over HTTP"
        if self.is_offline or self.url == NOWHERE:
            why = "Such calls are not recorded, and a replay contacts no provider."
            return f"{stopped} {why} {remedy} and record it again, or let the call through with --live."
        if self.url:
            why = "The gateway can't route that call to the policy, so another model would have answered it."
            return f"{stopped} {why} {remedy}. Outside training, you can also leave out --policy-url."
        return None

    def destination(
        self, method: str, route: str, rest: str, query: str, given: Mapping[str, str]
    ) -> Destination | None:
        """Return where to forward a request that came in on `route` with the `given` headers, or None if nowhere."""
        headers = {name: value for name, value in given.items() if name != _FIXED_URL and _NO_KEY not in value}
        if route == FIXED:
            intended = _http_url(given.get(_FIXED_URL))
            if intended and (call := gemini.call_at(intended)):
                return self._for_gemini(call, intended, headers)
            if intended is None:
                return None
            if (api := api_at(intended.path)) is None:
                return Destination(intended, headers) if service_at(method, intended.path) else None
            path = api.path
        elif (variable := route.upper()) in _BASES:
            path = rest.removeprefix("/v1")
            aliases = [variable, *(name for name in _BASES if _BASES[name] == _BASES[variable])]
            base = next(filter(None, (self._base(name) or _http_url(self.dotenv.get(name)) for name in aliases)), None)
            intended = base and _join_url(base, rest.removeprefix(_BASES[variable]), query)
        else:
            return None
        if self.url is None or (intended and _OTHER_SERVICES.match(path)):
            return Destination(intended, headers, gemini_call=gemini.call_at(intended)) if intended else None
        if call := gemini.call_at(asked := _join_url(URL(self.url), path, query)):
            return self._for_gemini(call, intended or asked, headers)
        return self._at_policy(URL(self.url), path, intended, query, headers)

    def _for_gemini(self, call: gemini.GeminiCall, intended: URL, headers: dict[str, str]) -> Destination:
        if self.url is None:
            url = gemini.with_model(intended, self.model) if self.model else intended
            return Destination(url, headers, gemini_call=call)
        if (key := headers.get("x-goog-api-key") or intended.query.get("key")) and key != _NO_KEY:
            headers = {"authorization": f"Bearer {key}"} | headers
        headers = headers | {"content-type": "application/json", "accept": "application/json"}
        to = self._at_policy(URL(self.url), CHAT.path, intended.with_query(None), "", headers)
        return to._replace(gemini_call=call)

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
