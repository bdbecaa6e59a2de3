"""An agent's command line, and the placeholders in it."""

import re
import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from aw_bridge.runner.agents.hookability import why_unhookable, words_run_as_code
from aw_bridge.runner.agents.resident.interface import Resident
from aw_bridge.util.errors import InputError
from aw_bridge_servers.agent.process import require_posix

_PLACEHOLDER = re.compile(r"\{(task|config|server:[^{}]*)\}")
_HINTS_BY_CHARACTER = {
    " ": "Write the command as separate words, without quotes around all of it",
    "=": "Set variables before `aw-bridge`",
    "": "For a script, name its interpreter first, as in: python agent.py",
}
_MISSPELLED_PLACEHOLDER = re.compile(
    r"\{(?:prompt|query|input|question|message|server|task.?\w+|tasks|config.?\w+)\}|\{(?:T|C)[A-Za-z]+\}"
)
_MAX_WORD_BYTES = 128 * 1024 - 32  # Linux's limit for one argument or variable, less room for the name


@dataclass(frozen=True)
class AgentCommand:
    """The command line that starts an agent. It may hold {task}, {config} and {server:NAME}."""

    words: Sequence[str]
    stdin: Sequence[str] = ()
    """Lines to type into the agent's standard input."""
    chat: bool = False
    """Whether the user's turns are typed there."""
    resident: Resident | None = None
    """How to talk to the process, if it stays up between episodes."""

    @property
    def placeholders(self) -> set[str]:
        return {name for text in (*self.words, *self.stdin) for name in _PLACEHOLDER.findall(text)}

    @property
    def takes_turns(self) -> bool:
        """Whether the agent gets the task's prompt as the first turn of a conversation."""
        return self.chat or self.resident is not None

    @property
    def proves_the_hook(self) -> bool:
        """Whether the agent can't get a task unless the hook is loaded."""
        return self.resident is not None and self.resident.proves_the_hook

    @property
    def servers(self) -> set[str]:
        """The names in the command's {server:NAME} placeholders."""
        return {name.removeprefix("server:") for name in self.placeholders if name.startswith("server:")}

    @property
    def is_told_its_servers(self) -> bool:
        """Whether the command has {config} or {server:NAME}, and so does not depend on the hook."""
        return bool(self.placeholders - {"task"})

    def check(self, remedy: str) -> None:
        """Raise InputError if the command can't be run, or can't be run safely.

        `remedy` is the advice to give for an agent that can't be hooked.
        """
        require_posix()
        if not self.words:
            raise InputError("The agent's command is missing. Put it last, after `--`: ... -- python agent.py {task}")
        program = self.words[0]
        if "\0" in program or not shutil.which(program):
            hint = next(advice for character, advice in _HINTS_BY_CHARACTER.items() if character in program)
            raise InputError(f"The agent {program!r} is not a program that can be started here. {hint}.")
        if misspelled := next(filter(_MISSPELLED_PLACEHOLDER.fullmatch, (*self.words, *self.stdin)), None):
            raise InputError(f"{misspelled} is no placeholder. There are {{task}}, {{config}} and {{server:NAME}}.")
        for name, code in words_run_as_code(self.words):
            if "{task}" in code:
                raise InputError(
                    f"{name} would run a task's text as code. Pass {{task}} as an argument of its own, or read the "
                    """variable AW_BRIDGE_TASK, as in: sh -c 'agent "$AW_BRIDGE_TASK"'"""
                )
        if self.resident:
            if "task" in self.placeholders:
                raise InputError("An agent that stays up gets each task as a message, so its command has no {task}.")
            self.resident.check()
        if not self.is_told_its_servers and (problem := why_unhookable(self.words)):
            raise InputError(f"The agent would reach its real servers, since it can't be hooked: {problem}. {remedy}")

    def check_prompt(self, task: str | None, prompt: str | None) -> None:
        """Raise InputError if the command needs a prompt and has none, or the prompt can't be passed on."""
        if prompt is None and (self.takes_turns or "task" in self.placeholders):
            gap = f"the task {task!r} has no `prompt`" if task else "the world has no `tasks`"
            if self.takes_turns:
                raise InputError(f"The agent needs a first message, and {gap}. Add that to the world.")
            raise InputError(
                f"The agent is to be given {{task}}, and {gap}. Add that to the world, or write a prompt in its place."
            )
        if prompt and not self.resident and ("\0" in prompt or len(prompt.encode()) > _MAX_WORD_BYTES):
            raise InputError(
                f"The prompt of the task {task!r} can't be passed to a program: it is over 128 KB, or holds a NUL."
            )

    def filled(self, value_of: Callable[[str], str]) -> "AgentCommand":
        """Return the command with its placeholders replaced.

        They are replaced in one pass, so a placeholder inside a task's text stays as it is.
        """

        def fill(text: str, tidy: Callable[[str], str]) -> str:
            return _PLACEHOLDER.sub(lambda found: tidy(value_of(found[1])), text)

        words, stdin = [fill(word, str) for word in self.words], [fill(line, one_line) for line in self.stdin]
        return replace(self, words=words, stdin=stdin)


def one_line(text: str) -> str:
    """Join the lines of a text, since a chat loop would take each line for a separate query."""
    return " ".join(line.strip() for line in text.splitlines() if line.strip())
