"""The checks that look at a text: what they share, and those of a file and of a hidden call's result."""

import json
import string
from contextlib import suppress
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from aw_bridge.plugin import JSON, Check, Evidence, InputError, Server, Step, UnknownError, World
from aw_bridge_plugins.domains.common.patterns import PatternError, Regex

_OF_A_KEY = string.ascii_letters + string.digits + string.punctuation.replace('"', "")
_SHOWN_CHARS = 200
_READER = Server(domain="swe")
Texts = Annotated[
    list[Annotated[str, Field(min_length=1)]],
    BeforeValidator(lambda given: given if isinstance(given, list) else [given]),
]


class TextCheck(Check):
    """Every condition that is given must hold."""

    contains: Texts = []
    """What the text must have."""
    lacks: Texts = []
    """What it must not have."""
    regex: str | None = Field(default=None, min_length=1)
    """Found anywhere in the text. It runs on RE2, so that no answer can make it hang."""
    equals: str | None = None
    """Apart from white space at the ends."""
    ignore_case: bool = False
    """For all four conditions."""

    @field_validator("regex")
    @classmethod
    def _compiles(cls, pattern: str | None) -> str | None:
        try:
            Regex(pattern or "")
        except PatternError as error:
            raise ValueError(f"this is no RE2 pattern, which has no look-around or back-reference ({error})") from None
        return pattern

    @property
    def has_conditions(self) -> bool:
        return bool(self.contains or self.lacks or self.regex or self.equals is not None)

    def mismatch(self, what: str, text: str) -> str | None:
        text = text.replace("\r\n", "\n")
        fold = str.casefold if self.ignore_case else str
        problems = [f"does not contain {wanted!r}" for wanted in self.contains if fold(wanted) not in fold(text)]
        problems += [f"contains {unwanted!r}" for unwanted in self.lacks if fold(unwanted) in fold(text)]
        if self.equals is not None and fold(text.strip()) != fold(self.equals.strip()):
            problems.append(f"is not {self.equals!r}")
        try:
            if self.regex and not Regex("(?i)" * self.ignore_case + self.regex).finds(text.rstrip("\n")):
                problems.append(f"does not match {self.regex!r}")
        except PatternError:
            problems.append("is too long to search")
        return f"{what} {' and '.join(problems)}: {_shown(text)}" if problems else None


class FileCheck(TextCheck):
    """Looks at a file of the simulated tree. If a command may have changed it, the world model reads it."""

    kind: str = "file"
    path: str = Field(min_length=1)
    """In the simulated tree."""
    exists: bool = True
    """False asks that there be no such file."""
    may_ask_model = True

    @model_validator(mode="after")
    def _can_hold(self) -> Self:
        if not self.exists and self.has_conditions:
            raise ValueError("a file that must not exist has no text to check")
        return self

    async def failure(self, evidence: Evidence) -> str | None:
        with suppress(UnknownError):
            return self._known_failure(evidence)
        step = await evidence.probe(_READER, "read_file", {"file_path": evidence.files.resolve(self.path)})
        with suppress(UnknownError):
            return self._known_failure(evidence)
        return self._existence_failure(not step.is_error) or self.mismatch(self.path, step.text)

    def _known_failure(self, evidence: Evidence) -> str | None:
        exists = evidence.files.exists(self.path)
        if (failure := self._existence_failure(exists)) or not self.has_conditions:
            return failure
        file = evidence.files.stat(self.path)
        if file.is_folder or (file.binary_size is not None and file.text is None):
            return f"{self.path} is {'a folder' if file.is_folder else 'not text'}"
        return self.mismatch(self.path, evidence.files.read(self.path))

    def _existence_failure(self, exists: bool) -> str | None:
        return None if exists == self.exists else f"{self.path} {'exists' if exists else 'does not exist'}"


class Probe(TextCheck):
    """Makes one more call after the run. The agent never sees it, and it changes nothing."""

    kind: str = "probe"
    server: str | None = None
    """Needed if several servers have the tool."""
    tool: str
    """The tool to call."""
    arguments: JSON = {}
    """What to call it with."""
    fields: JSON = {}
    """The result is a JSON object that has these values, at any depth that is given."""
    error: bool = False
    """Whether the call must fail."""
    may_ask_model = True

    def problem_in(self, world: World) -> str | None:
        try:
            owner = world.owner(self.tool, self.server)
        except InputError as error:
            return str(error)
        server = world.servers[owner]
        tool = server.tools_by_name[self.tool]
        problem = None if self.tool in server.unchecked else tool.input_validator.problem(self.arguments)
        return problem and f"{self.tool} would refuse these arguments: {problem}."

    async def failure(self, evidence: Evidence) -> str | None:
        step = await evidence.probe(self.server, self.tool, self.arguments)
        if step.is_error != self.error:
            return f"{self.tool} {'failed' if step.is_error else 'did not fail'}: {_shown(step.text)}"
        if self.fields and not any(_has(value, self.fields) for value in _values(step)):
            return f"the result of {self.tool} does not have {json.dumps(self.fields)}: {_shown(step.text)}"
        return self.mismatch(f"the result of {self.tool}", step.text)


def _values(step: Step) -> list[Any]:
    values = [step.result.get("structuredContent")]
    with suppress(ValueError, RecursionError):
        values.append(json.loads(step.text))
    return values


def _has(value: Any, wanted: Any) -> bool:
    if isinstance(wanted, dict):
        return isinstance(value, dict) and all(key in value and _has(value[key], item) for key, item in wanted.items())
    return bool(value == wanted) and isinstance(value, bool) == isinstance(wanted, bool)


def _shown(text: str) -> str:
    """Cut between words, since half of a key would not be masked."""
    if len(text) <= _SHOWN_CHARS:
        return repr(text)
    return f"{text[:_SHOWN_CHARS].rstrip(_OF_A_KEY) + '...'!r} ({len(text):,} characters)"
