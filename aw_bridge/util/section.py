"""The base class for the sections of a world file."""

from typing import Any

from pydantic import BaseModel, ConfigDict, model_validator
from pydantic_core import PydanticCustomError

from aw_bridge.util.errors import suggest

_MISPLACED = {
    **dict.fromkeys(("notes", "files", "records"), "It belongs under `state`."),
    **dict.fromkeys(("command", "args", "url"), "A world lists tools, not real servers: see `aw-bridge clone`."),
    **dict.fromkeys(("screen", "roots"), "It belongs to a server, under `servers`."),
    **dict.fromkeys(("checks", "user"), "It belongs to a task, under `tasks`."),
    **dict.fromkeys(("turns", "answers", "goal", "max_turns"), "It belongs under a task's `user`."),
    "api_key": "A key is never kept in a world. Set AW_BRIDGE_API_KEY.",
}


class Section(BaseModel):
    """A part of the world file. An unknown key is an error, and a key left empty counts as absent."""

    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _check_keys(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        known = [field.alias or name for name, field in cls.model_fields.items()]
        for key in data:
            if key not in known and not cls._accepts_extra(key, known):
                raise PydanticCustomError(
                    "unknown_key",
                    "unknown key '{key}'. {hint}",
                    {"key": key, "hint": _MISPLACED.get(key) or suggest(key, known)},
                )
        return {key: value for key, value in data.items() if value is not None}

    @classmethod
    def _accepts_extra(cls, key: str, known: list[str]) -> bool:
        return False
