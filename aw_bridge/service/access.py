"""Who may use a service: the token opens all of it, and the key in an episode's URLs opens that episode alone."""

import hmac
import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple, Self

from aw_bridge.util.documents.text import read_text, user_path
from aw_bridge.util.errors import InputError
from aw_bridge.wiring.options import TOKEN, variable
from aw_bridge_servers.mcp.urls import is_loopback

_MIN_TOKEN_CHARS = 16
_KEYED_PATH = re.compile(
    r"(?P<root>/k/(?P<key>[0-9a-f]+))/(?:e/(?P<mcp>[^/]+)|api/episodes/(?P<policy>[^/]+)/policy)/.+"
)
_HOW_TO_MAKE_ONE = "To make one: python -c 'import secrets; print(secrets.token_urlsafe())'"


def _extract_token(text: str) -> str:
    """Return the token in a file's text, which may be a line of a shell script."""
    return re.sub(rf"^(?:export +)?{TOKEN} *= *", "", text.strip()).strip("\"'")


class Access(NamedTuple):
    """Checks the token and the episode keys of requests. With no token, the service is open."""

    token: str | None
    deletions: Callable[[str], int] = lambda episode: 0
    """Returns how often an episode with a given id has been deleted. Its key changes with each deletion."""

    @classmethod
    def on(cls, host: str, token_file: Path | None = None) -> Self:
        """Read the token for a service on this host. Raises InputError if it is malformed, or is needed and missing."""
        token = _extract_token(read_text(user_path(token_file))) if token_file else variable(TOKEN)
        if token is None and not is_loopback(host):
            raise InputError(
                f"On {host} other machines can reach the server, so it needs a token in {TOKEN}. {_HOW_TO_MAKE_ONE}"
            )
        if token is not None and not re.fullmatch(f"[!-~]{{{_MIN_TOKEN_CHARS},}}", token.strip()):
            raise InputError(
                f"{token_file or TOKEN} should hold the token alone: {_MIN_TOKEN_CHARS} or more characters, with no "
                f"space. {_HOW_TO_MAKE_ONE}"
            )
        return cls(token and token.strip())

    def base(self, origin: str, episode: str) -> str:
        """Return the prefix of this episode's URLs."""
        return f"{origin}/k/{self._key(episode)}" if self.token else origin

    def is_token(self, authorization: str) -> bool:
        """Whether an Authorization header holds the service's token."""
        scheme, _, given = authorization.partition(" ")
        return scheme.lower() == "bearer" and hmac.compare_digest(given.strip().encode(), str(self.token).encode())

    def keyed_root(self, path: str) -> str | None:
        """Return the path's `/k/KEY` prefix if that is the key of the episode which the path names, or else None."""
        match = _KEYED_PATH.fullmatch(path)
        if match and hmac.compare_digest(match["key"], self._key(match["mcp"] or match["policy"])):
            return match["root"]
        return None

    def _key(self, episode: str) -> str:
        """Derive an episode's key from the token, so that a URL outlives the server and nothing secret is stored."""
        name = f"episode {episode}" + (f" after {count} deletions" if (count := self.deletions(episode)) else "")
        return hmac.new(str(self.token).encode(), name.encode(errors="replace"), "sha256").hexdigest()[:32]
