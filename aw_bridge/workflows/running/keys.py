"""Keeping an agent's keys out of what is stored of it, also where it prints one or a provider quotes one."""

import os
import re
from collections.abc import Callable, Iterable
from typing import Any

from aw_bridge.engine.model_calls import ModelCall
from aw_bridge.engine.state.secrets import MASK
from aw_bridge.workflows.configs.secrets import is_secret_name
from aw_bridge_servers.gateway.capture import without_tokens

# A stand-in key such as "anything" is a word that a conversation may use, and a path is no key.
_NO_KEY = re.compile(r".{,7}|[a-z]{,15}|[A-Z]{,15}|[/~].*", re.DOTALL)


class Keys:
    def __init__(self) -> None:
        self._keys: set[str] = set()
        self.note(os.environ.items())

    def note(self, named: Iterable[tuple[str, str]]) -> None:
        values = (re.sub(r"^(?:Bearer|Basic) ", "", value.strip()) for name, value in named if is_secret_name(name))
        self._keys.update(value for value in values if not _NO_KEY.fullmatch(value))

    def masked(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {name: self.masked(item) for name, item in value.items()}
        if isinstance(value, list):
            return [self.masked(item) for item in value]
        if isinstance(value, str):
            for key in sorted((key for key in self._keys if key in value), key=len, reverse=True):
                value = value.replace(key, MASK)
        return value


def masked_call(call: ModelCall, masked: Callable[[Any], Any]) -> ModelCall:
    """Token ids can't be masked, so a call whose text held a key loses them."""
    fields = call.model_dump(exclude={"tokens"})
    clear = masked(fields)
    if all(clear[name] == fields[name] for name in ("request", "response")):
        return ModelCall(**clear, tokens=call.tokens)
    response = clear["response"]
    return ModelCall(**clear | {"response": without_tokens(response) if isinstance(response, dict) else response})
