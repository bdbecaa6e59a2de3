"""The file in which a trained world model's folder says how the model is to be asked."""

import logging
import os
from pathlib import Path
from typing import Literal

from pydantic import Field

from aw_bridge.engine.model_settings import ModelSettings
from aw_bridge.engine.steps import Record
from aw_bridge.workflows.own_files import read_record, write_record

logger = logging.getLogger(__name__)
FILE = "world_model.json"


class PromptFormat(Record):
    version: Literal[1] = 1
    prompt: Literal["full", "compact"]
    max_tokens: int | None = Field(default=None, ge=1)
    """The room for a reply, if the model has learnt to reason first."""

    def save(self, folder: Path) -> None:
        write_record(folder / FILE, self)


def format_of(model: str | None) -> PromptFormat | None:
    """vLLM names a model after its folder, so that is looked for with or without `local:`."""
    file = os.path.expanduser(f"{(model or '').removeprefix('local:')}/{FILE}")  # noqa: PTH111
    if not model or not os.path.isfile(file):  # noqa: PTH113  Path's own raise for some names
        return None
    return read_record(Path(file), PromptFormat)


def as_trained(settings: ModelSettings) -> ModelSettings:
    """What the world leaves open is as the model's folder says."""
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
