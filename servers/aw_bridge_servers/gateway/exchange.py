"""What has come back from a provider, and what that says about the call."""

import json
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from aw_bridge.engine.log.model_calls import Tokens
from aw_bridge.models.chat import error_message
from aw_bridge.util.values import JSON, as_mapping, clean, shorten
from aw_bridge_servers.gateway import apis
from aw_bridge_servers.gateway.routes import POLICY_API_KEY, Destination

DID_NOT_WAIT = "the agent did not wait for the reply"
_WITHHELD = f"The agent's key was meant for another host, so it was kept back. Set {POLICY_API_KEY}."


@dataclass
class Exchange:
    """The part of a response that has come back so far."""

    status: int | None = None
    is_stream: bool = False
    body: bytearray = field(default_factory=bytearray)
    is_whole: bool = False
    broken: str | None = None
    tokens: Tokens | None = None

    def outcome(self, api: apis.Api, to: Destination) -> JSON:
        """Return the fields of a `ModelCall` that describe how the call went."""
        text, status = self.body.decode(errors="replace"), self.status
        response, is_whole = parsed(text), self.is_whole
        is_array = api is apis.GEMINI and text.lstrip().startswith("[")
        if self.is_stream or is_array:
            with suppress(TypeError, ValueError, RecursionError):  # it is kept as text if it is not this API's
                response = clean(api.joined(apis.array_items(text) if is_array else apis.events(text)))
                is_whole |= api.is_whole(response)  # clients hang up at the last event
        body = as_mapping(response)
        error: str | None
        if status is not None and status >= 400:
            error = f"it answered {status}: {error_message(json.dumps(body) if is_array else text)}".rstrip(".: ")
            if to.withheld and status in (401, 403):
                error += f". {_WITHHELD}"
        elif body.get("error"):
            error = f"it reported an error: {error_message(json.dumps(body))}"
        elif self.broken and not is_whole:
            error = f"it {'is unreachable' if status is None else 'broke off'}: {self.broken}"
        else:
            error = None if is_whole else DID_NOT_WAIT
        prompt_tokens, completion_tokens = apis.tokens(body)
        return {
            "response": response,
            "status": status,
            "error": error,
            "text": "" if error else apis.without_thoughts(api.text(body)),
            "prompt_tokens": prompt_tokens,
            "completion_tokens": completion_tokens,
            "tokens": self.tokens,
        }


def parsed(body: str | bytes) -> Any:
    """Return a body's JSON value. A text that is not JSON stays a text, and such bytes give None."""
    try:
        return clean(json.loads(body, parse_constant=str))
    except (ValueError, RecursionError):
        return shorten(body, 100_000) or None if isinstance(body, str) else None
