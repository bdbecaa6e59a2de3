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

_LEAST_CHARS = 16
_KEYED = re.compile(r"(?P<root>/k/(?P<key>[0-9a-f]+))/(?:e/(?P<mcp>[^/]+)|api/episodes/(?P<policy>[^/]+)/policy)/.+")
_TO_MAKE = "To make one: python -c 'import secrets; print(secrets.token_urlsafe())'"


def _bare(text: str) -> str:
    """It may have been saved as a line of a shell script."""
    return re.sub(rf"^(?:export +)?{TOKEN} *= *", "", text.strip()).strip("\"'")


class Access(NamedTuple):
    token: str | None
    deletions: Callable[[str], int] = lambda episode: 0
    """How often an episode with a given id has been deleted. Each time, its key changes."""

    @classmethod
    def on(cls, host: str, token_file: Path | None = None) -> Self:
        token = _bare(read_text(user_path(token_file))) if token_file else variable(TOKEN)
        if token is None and not is_loopback(host):
            raise InputError(
                f"On {host} other machines can reach the server, so it needs a token in {TOKEN}. {_TO_MAKE}"
            )
        if token is not None and not re.fullmatch(f"[!-~]{{{_LEAST_CHARS},}}", token.strip()):
            raise InputError(
                f"{token_file or TOKEN} should hold the token alone: {_LEAST_CHARS} or more characters, with no "
                f"space. {_TO_MAKE}"
            )
        return cls(token and token.strip())

    def base(self, origin: str, episode: str) -> str:
        """What that episode's URLs start with."""
        return f"{origin}/k/{self._key(episode)}" if self.token else origin

    def is_token(self, authorization: str) -> bool:
        scheme, _, given = authorization.partition(" ")
        return scheme.lower() == "bearer" and hmac.compare_digest(given.strip().encode(), str(self.token).encode())

    def keyed_root(self, path: str) -> str | None:
        """The start of a path whose key is that of the episode which it leads to."""
        match = _KEYED.fullmatch(path)
        return (
            match["root"]
            if match and hmac.compare_digest(match["key"], self._key(match["mcp"] or match["policy"]))
            else None
        )

    def _key(self, episode: str) -> str:
        """It is derived, so a URL outlives the server and nothing secret is stored."""
        name = f"episode {episode}" + (f" after {count} deletions" if (count := self.deletions(episode)) else "")
        return hmac.new(str(self.token).encode(), name.encode(errors="replace"), "sha256").hexdigest()[:32]
