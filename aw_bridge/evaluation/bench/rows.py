"""AgentWorldBench's rows: where they come from, and what one holds."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from aw_bridge.evaluation.bench.rubric import DIMENSIONS
from aw_bridge.models.model import Message
from aw_bridge.util.documents.json_lines import read_lines
from aw_bridge.util.documents.text import user_path
from aw_bridge.util.errors import InputError, is_installed
from aw_bridge.util.values import JSON, clean_text, digest

_HUB = "hf:"
_FILES = "*_test.jsonl"
_VERDICT_KEYS = {
    *DIMENSIONS,
    *("total_score", "failed", "strengths", "weaknesses", "extracted_output", "error_message"),
    *("judge_raw_output", "judge_model", "judge_prompt"),
}
_QUESTION_KEYS = ("task", "id", "system_str", "prompt", "response", "current_prompt", "turn_idx")


@dataclass(frozen=True)
class Row:
    """One row of AgentWorldBench: a trajectory, and the turn in it that is to be predicted."""

    values: JSON
    place: str
    """The row's file and line, for error messages."""

    @property
    def domain(self) -> str:
        return str(self.values.get("task") or "mcp").rpartition("/")[2].strip().lower()

    @cached_property
    def key(self) -> str:
        """A digest that identifies the row. Its `id` can't, because ids are not unique."""
        return digest([self.values.get(name) for name in _QUESTION_KEYS])

    @property
    def unjudged(self) -> JSON:
        """The row's values, without those that a judge added."""
        return {key: value for key, value in self.values.items() if key not in _VERDICT_KEYS}

    @property
    def history(self) -> list[tuple[str, str]]:
        """The action and the observation of each turn before the one to predict."""
        return list(zip(self._texts("prompt"), self._texts("response"), strict=False))[: self._turn_index]

    @property
    def action(self) -> str:
        """The turn to predict, as the judge is shown it."""
        return self._text("current_prompt") or self._text_at_turn("prompt")

    @property
    def request(self) -> str:
        """The turn to predict, as the world model gets it. In published rows, only this form asks for reasoning."""
        return self._text_at_turn("prompt") if self._turn_index < len(self._texts("prompt")) else self.action

    @property
    def truth(self) -> str:
        """The real observation of the turn to predict."""
        return self._text_at_turn("response")

    @property
    def prediction(self) -> str:
        if "gen" not in self.values:
            raise InputError(f"{self.place}: the row has no `gen`. Give a file that `aw-bridge bench infer` wrote.")
        return self._text("gen")

    @property
    def messages(self) -> list[Message]:
        """The conversation that is sent to the world model."""
        messages = [Message(role="system", content=system)] if (system := self._text("system_str")) else []
        for action, observation in self.history:
            messages += [Message(role="user", content=action), Message(role="assistant", content=observation)]
        return [*messages, Message(role="user", content=self.request)]

    def check_names_its_turn(self) -> None:
        """Raise InputError if the row has several turns and no `turn_idx`.

        Upstream takes the first turn then. In training, that would teach the first result as that of any action.
        """
        if self.values.get("turn_idx") is None and (turns := len(self._texts("response"))) > 1:
            raise InputError(
                f"{self.place}: the row has {turns} turns. Add `turn_idx`, from 1, for the one to predict."
            )

    @property
    def _turn_index(self) -> int:
        turn = 1 if self.values.get("turn_idx") is None else self.values["turn_idx"]
        if isinstance(turn, bool) or not isinstance(turn, int | float) or turn % 1:
            raise InputError(f"{self.place}: `turn_idx` should be a whole number, counted from 1.")
        return max(int(turn) - 1, 0)

    def _text_at_turn(self, key: str) -> str:
        if key not in self.values:
            raise InputError(f"{self.place}: the row has no `{key}`. `aw-bridge export --format awb` shows the format.")
        if self._turn_index >= len(texts := self._texts(key)):
            raise InputError(f"{self.place}: `turn_idx` is {self._turn_index + 1}, and `{key}` has {len(texts)} turns.")
        return texts[self._turn_index]

    def _text(self, key: str) -> str:
        if not isinstance(value := self.values.get(key), str | None):
            raise InputError(f"{self.place}: `{key}` should be text.")
        return clean_text(value or "")

    def _texts(self, key: str) -> list[str]:
        value = self.values.get(key)
        texts = [] if value is None else [value] if isinstance(value, str) else value
        if not isinstance(texts, list) or not all(isinstance(text, str) for text in texts):
            raise InputError(f"{self.place}: `{key}` should be a list of texts.")
        return list(map(clean_text, texts))


def read_rows(path: Path, *, may_be_cut_off: bool = False) -> Iterator[Row]:
    return (Row(values, f"{path}:{number}") for number, values in read_lines(path, may_be_cut_off=may_be_cut_off))


def rows_in(files: list[Path]) -> list[Row]:
    """Read the rows of all these files. Raises InputError if there are none."""
    if not (rows := [row for file in files for row in read_rows(file)]):
        raise InputError(f"There is no row in {', '.join(map(str, files))}.")
    return rows


def data_files(data: str) -> list[Path]:
    """Return the files that `data` names. It is a folder, one file, or `hf:NAME` for a data set on the hub."""
    path = _download(data.removeprefix(_HUB)) if data.startswith(_HUB) else user_path(data)
    if path.is_file():
        return [path]
    if not path.is_dir():
        may_be_on_hub = re.fullmatch(r"\w[\w.-]*/[\w.-]+", data)
        hint = f" For the hub's data set of that name, write {_HUB}{data}." if may_be_on_hub else ""
        raise InputError(f"There is no file or folder {path}.{hint}")
    files = sorted(path.glob(_FILES)) or sorted(path.glob(f"*/{_FILES}"))
    if not (files := [file for file in files if not file.name.startswith(".")]):
        raise InputError(f"{path} has no file named like mcp_test.jsonl.")
    return files


def _download(name: str) -> Path:
    if not is_installed("huggingface_hub"):
        raise InputError("To load data from the hub: pip install huggingface_hub. Or give a folder with --data.")
    from huggingface_hub import snapshot_download

    try:
        return Path(snapshot_download(name, repo_type="dataset", allow_patterns=[_FILES]))
    except Exception as error:
        cause = (str(error).splitlines() or [type(error).__name__])[0].rstrip(".")
        raise InputError(f"The data set {name} can't be downloaded: {cause}. Give a folder with --data.") from None
