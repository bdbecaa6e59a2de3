"""Telling whether two fragments show the same turn, call or conversation."""

import json
from collections.abc import Iterable
from hashlib import blake2b
from typing import Any

from aw_bridge.engine.extension.importers import TraceCall, TraceEvent, TraceTurn

_MIN_UNIQUE_ID_CHARS = 20
_ENCODER = json.JSONEncoder(sort_keys=True, default=str)


def short_digest(*parts: Any) -> str:
    """Return a digest of some JSON values, in which the order of keys makes no difference."""
    return blake2b(_ENCODER.encode(parts).encode(), digest_size=12).hexdigest()


def is_unique_id(call_id: str) -> bool:
    """Whether a call's id is random, as a provider's is. One such as `call_1` recurs in other conversations."""
    return len(call_id) >= _MIN_UNIQUE_ID_CHARS


def event_key(event: TraceEvent) -> str:
    """Return a key that is equal for an event and for its repetition in a later request."""
    if isinstance(event, TraceTurn):
        return short_digest(event.role, event.text.strip())
    if isinstance(event, TraceCall):
        return short_digest(event.id, event.name, None if is_unique_id(event.id) else event.arguments)
    return short_digest(event.id, event.value)


def chained(seed: Any, keys: Iterable[str]) -> list[str]:
    """Return a digest of each prefix of the keys, so that two sequences share digests for as long as they agree."""
    digests, last = [], short_digest(seed)
    for key in keys:
        digests.append(last := blake2b(f"{last}{key}".encode(), digest_size=12).hexdigest())
    return digests
