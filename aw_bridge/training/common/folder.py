"""A training's folder: its log, and its checkpoints."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Generic, TypeVar

from aw_bridge.training.common.report import Log
from aw_bridge.util.errors import InputError
from aw_bridge.util.values import JSON
from aw_bridge.wiring.own_files import read_record, write_record

LOG = "training.json"
_Log = TypeVar("_Log", bound=Log)


class Folder(Generic[_Log]):
    """The output folder of a training, which reads and writes its log."""

    def __init__(self, path: Path, log_type: type[_Log]) -> None:
        self.path = path.absolute()
        self._log_type = log_type

    def earlier_log(self, *, resume: bool) -> _Log | None:
        """Return the log to resume from. Without `resume`, check that the folder is free and return None."""
        if resume:
            return self._read()
        if (self.path / LOG).exists():
            if self._read().has_begun:  # one that ended before its first step has left nothing to lose
                raise InputError(f"{self.path} holds a training. Pass --resume to go on with it, or name a new folder.")
        elif self.path.exists() and (not self.path.is_dir() or any(self.path.iterdir())):
            raise InputError(f"{self.path} exists, and is not an empty folder. Name a new one.")
        return None

    def _read(self) -> _Log:
        if not (file := self.path / LOG).exists():
            raise InputError(f"There is nothing to resume: {self.path} has no {LOG}.")
        return read_record(file, self._log_type, command="it is another `train` command's. Name a new folder.")

    def write(self, log: _Log) -> None:
        write_record(self.path / LOG, log)

    def check_same_settings(self, earlier: JSON, settings: JSON, descriptions: Mapping[str, str]) -> None:
        """Raise InputError if a setting has changed. `descriptions` replace values that mean nothing to a user."""
        for name, value in settings.items():
            if (old := earlier.get(name)) != value:
                given = descriptions.get(name) or f"`{name}` {old!r}, not {value!r}"
                raise InputError(f"{self.path} can't be resumed: it began with {given}.")


def checkpoint(folder: Path, step: int) -> Path:
    return folder / f"checkpoint-{step}"


def last_checkpoint(folder: Path, max_step: int) -> int:
    """Return the step of the last checkpoint up to `max_step`, or 0 if there is none.

    The trainer writes its state file last, so a checkpoint that a kill cut short is skipped.
    """
    steps = [0]
    for found in folder.glob("checkpoint-*"):
        if re.fullmatch(r"checkpoint-\d+", found.name):
            with suppress(OSError, ValueError, KeyError):
                steps.append(json.loads((found / "trainer_state.json").read_text())["global_step"])
    return max(step for step in steps if step <= max_step)
