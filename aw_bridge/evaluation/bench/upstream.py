"""The judge's prompts in the user's copy of Qwen-AgentWorld's repository. Its Python files are read, and never run."""

import ast
import logging
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from aw_bridge.evaluation.bench.rubric import DIMENSIONS, Case
from aw_bridge.util.documents.text import read_text
from aw_bridge.util.errors import InputError

logger = logging.getLogger(__name__)
_SYSTEM_FILE = "judge_system_prompt.txt"
_MESSAGE_FILE, _SCRIPT = "eval/lwm_eval_utils/task_configs.py", "eval/eval.py"
_MESSAGE_NAME = "JUDGE_USER_PROMPT"
_OUR_FRAMES = {
    "context": ("# Earlier turns\n\n", ""),
    "world_model_input": ("# The turn to predict\n\n", ""),
    "predicted_observation": ("# The world model's prediction\n\n```\n", "\n```"),
    "ground_truth": ("# The ground truth, from the real environment\n\n```\n", "\n```"),
}
"""The text before and after each field's value in the user message."""
_OUR_MESSAGE = "\n\n".join(f"{{{field}}}" for field in _OUR_FRAMES) + (
    f"\n\nScore the prediction from 1 (useless) to 5 (as good as the truth) on each of: {', '.join(DIMENSIONS)}. "
    "Reason first. Then write one JSON object inside <final_evaluation></final_evaluation> tags. It has `scores` with "
    "those five keys and whole numbers, and `strengths` and `weaknesses` as lists of short remarks."
)


@dataclass(frozen=True)
class JudgePrompts:
    """The prompts with which upstream asks its judge."""

    systems: dict[str, str]
    """The system prompt of each domain."""
    message: str
    """The user message, for `str.format`. It has the scale and the format of the reply."""
    frames: dict[str, tuple[str, str]]
    """The text before and after each field's value in the user message."""

    def question(self, case: Case) -> str:
        """Return the user message for one case."""
        history = "".join(f"{action}\n{observation}\n\n" for action, observation in case.history)
        values = zip(_OUR_FRAMES, (history, case.action, case.predicted.strip(), case.real.strip()), strict=True)
        framed = {field: value.join(self.frames[field]) for field, value in values}
        return self.message.format(**framed | ({} if history else {"context": ""})).strip()


def read_prompts(folder: Path, domains: Iterable[str]) -> JudgePrompts:
    """Read the prompts for these domains. `folder` is upstream's repository, or its `prompts` folder."""
    systems = {domain: _read_system_prompt(folder, domain) for domain in domains}
    root = next((root for root in (folder, folder.resolve().parent) if (root / _MESSAGE_FILE).is_file()), None)
    if root is None:
        logger.warning(
            "There is no %s in or beside %s, so the judge is asked for its scores in our words. "
            "For comparable scores, give --prompts a whole copy of upstream's repository.",
            *(_MESSAGE_FILE, folder),
        )
        return JudgePrompts(systems, _OUR_MESSAGE, _OUR_FRAMES)
    frames = _read_frames(root / _SCRIPT) if (root / _SCRIPT).is_file() else {}
    return JudgePrompts(systems, _read_message(root / _MESSAGE_FILE), _OUR_FRAMES | frames)


def _read_system_prompt(folder: Path, domain: str) -> str:
    for file in (folder / domain / _SYSTEM_FILE, folder / "prompts" / domain / _SYSTEM_FILE):
        if file.is_file():
            if not (text := read_text(file).replace("\r\n", "\n")).strip():
                raise InputError(f"{file} is empty.")
            return text
    raise InputError(f"There is no {folder / domain / _SYSTEM_FILE}. Give --prompts a copy of upstream's repository.")


def _read_message(file: Path) -> str:
    for name, value in _named_values(file):
        if name == _MESSAGE_NAME and isinstance(value, ast.Constant) and isinstance(value.value, str):
            try:
                value.value.format(**dict.fromkeys(_OUR_FRAMES, ""))
            except (LookupError, ValueError, AttributeError) as error:
                raise InputError(f"{file}:{value.lineno}: {_MESSAGE_NAME} can't be filled in: {error!r}.") from None
            return value.value
    raise InputError(f"{file} has no text named {_MESSAGE_NAME}. Use upstream's commit cd0aa83.")


def _read_frames(file: Path) -> dict[str, tuple[str, str]]:
    """Read the text around each field from the f-strings in upstream's script."""
    frames = {}
    for name, value in _named_values(file):
        if name in _OUR_FRAMES and isinstance(value, ast.JoinedStr):
            text = "".join(str(part.value) if isinstance(part, ast.Constant) else "\0" for part in value.values)
            before, _, after = text.partition("\0")
            frames[name] = before, after
    return frames


def _named_values(file: Path) -> Iterable[tuple[str | None, ast.expr]]:
    """Yield the name and the value of each assignment and keyword argument in a Python file."""
    try:
        tree = ast.parse(read_text(file))
    except (SyntaxError, ValueError) as error:
        raise InputError(f"{file} is not valid Python: {error}.") from None
    for node in ast.walk(tree):
        if isinstance(node, ast.keyword):
            yield node.arg, node.value
        elif isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Name):
            yield node.targets[0].id, node.value
