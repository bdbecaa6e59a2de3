"""Choosing a model's prompt format: by its size, or by the file that training left in its folder."""

import logging
import os
import re
from pathlib import Path
from typing import Literal

from pydantic import Field

from aw_bridge.engine.log.steps import Record
from aw_bridge.engine.world_model.full_style import FullStyle
from aw_bridge.engine.world_model.style import PromptStyle
from aw_bridge.models.settings import ModelSettings
from aw_bridge.small_models.compact_style import CompactStyle
from aw_bridge.wiring.own_files import read_record, write_record

logger = logging.getLogger(__name__)
FILE = "world_model.json"


class PromptFormat(Record):
    """The prompt format that a model was trained on, as saved in its folder."""

    version: Literal[1] = 1
    prompt: Literal["full", "compact"]
    max_tokens: int | None = Field(default=None, ge=1)
    """The most tokens for a reply. It is set if the model was trained to reason first."""

    def save(self, folder: Path) -> None:
        write_record(folder / FILE, self)


def format_of(model: str | None) -> PromptFormat | None:
    """Return the prompt format that is saved in a model's folder, or None.

    vLLM names a model after its folder, so the name is tried as a folder with or without `local:`.
    """
    file = os.path.expanduser(f"{(model or '').removeprefix('local:')}/{FILE}")  # noqa: PTH111
    if not model or not os.path.isfile(file):  # noqa: PTH113  Path's methods raise for some names
        return None
    return read_record(Path(file), PromptFormat)


def as_trained(settings: ModelSettings) -> ModelSettings:
    """Return the settings with whatever they leave open filled in from the model's saved prompt format."""
    if (trained := format_of(settings.name)) is None:
        return settings
    if settings.prompt not in ("auto", trained.prompt):
        logger.warning(
            "%s was trained on the %s prompt, and gets the %s one.", settings.name, trained.prompt, settings.prompt
        )
        return settings
    return settings.model_copy(
        update={"prompt": trained.prompt, "max_tokens": settings.max_tokens or trained.max_tokens}
    )


_SIZE = re.compile(r"(?<![a-z0-9.])(\d+(?:\.\d+)?)([mb])(?![a-z0-9])")


def style_for(model: str, settings: ModelSettings) -> PromptStyle:
    """Return the prompt style for a model.

    With `prompt: auto`, it is compact if the name gives a size of under 4 billion parameters, or if it gives no size
    and the model is embedded.
    """
    if settings.prompt != "auto":
        return CompactStyle() if settings.prompt == "compact" else FullStyle()
    sizes = [
        float(size) / (1000 if unit == "m" else 1)
        for size, unit in _SIZE.findall(model.lower().split("/")[-1].partition("@")[0])
    ]
    billions = max(sizes, default=0)
    small = billions < 4 if billions > 0.01 else model.startswith("local:")  # a lone "1M" is a context length
    return CompactStyle() if small else FullStyle()
