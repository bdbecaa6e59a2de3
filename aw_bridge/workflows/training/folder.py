"""A training's folder: its log, its curve, its checkpoints and at last its model."""

import json
import re
from contextlib import suppress
from pathlib import Path

from pydantic import ValidationError

from aw_bridge.engine.documents.text import read_text, write_text
from aw_bridge.engine.errors import InputError
from aw_bridge.workflows.training.curve import as_svg
from aw_bridge.workflows.training.report import TrainingReport

LOG, CURVE = "training.json", "rewards.svg"


class Folder:
    def __init__(self, path: Path) -> None:
        self.path = path.absolute()

    def check_is_free(self) -> None:
        """A training that ended before its first step has left nothing to lose."""
        if (self.path / LOG).exists():
            if self.read().steps:
                raise InputError(f"{self.path} holds a training. Pass --resume to go on with it, or name a new folder.")
        elif self.path.exists() and (not self.path.is_dir() or any(self.path.iterdir())):
            raise InputError(f"{self.path} exists, and is not an empty folder. Name a new one.")

    def read(self) -> TrainingReport:
        if not (file := self.path / LOG).exists():
            raise InputError(f"There is nothing to resume: {self.path} has no {LOG}.")
        try:
            return TrainingReport.model_validate_json(read_text(file))
        except ValidationError as error:
            first = error.errors()[0]
            cause = "a newer aw-bridge wrote it" if first["loc"] == ("version",) else f"it is damaged ({first['msg']})"
            raise InputError(f"{file} can't be read: {cause}.") from None

    def write(self, report: TrainingReport) -> None:
        write_text(self.path / LOG, report.model_dump_json(indent=1) + "\n")
        if report.steps:
            write_text(self.path / CURVE, as_svg(report))

    def checkpoint(self, step: int) -> Path:
        return self.path / f"checkpoint-{step}"

    def last_checkpoint(self, most: int) -> int:
        """Its step, or 0. The trainer writes its state last, so one that a kill cut short is passed over."""
        steps = [0]
        for folder in self.path.glob("checkpoint-*"):
            if re.fullmatch(r"checkpoint-\d+", folder.name):
                with suppress(OSError, ValueError, KeyError):
                    steps.append(json.loads((folder / "trainer_state.json").read_text())["global_step"])
        return max(step for step in steps if step <= most)
