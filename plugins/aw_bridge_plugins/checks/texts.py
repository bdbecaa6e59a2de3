"""The conditions on a text that several checks share, and the `file` and `probe` checks."""

import json
import string
from contextlib import suppress
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from aw_bridge.plugin import JSON, Check, Evidence, InputError, Server, Step, UnknownError, World
from aw_bridge_plugins.domains.common.patterns import PatternError, Regex

_API_KEY_CHARS = string.ascii_letters + string.digits + string.punctuation.replace('"', "")
_SHOWN_CHARS = 200
_FILE_SERVER = Server(domain="swe")
Texts = Annotated[
    list[Annotated[str, Field(min_length=1)]],
    BeforeValidator(lambda given: given if isinstance(given, list) else [given]),
]


class TextCheck(Check):
    """The base of the checks that test a text. Every condition that is given must hold."""

    contains: Texts = []
    """Strings that the text must contain."""
    lacks: Texts = []
    """Strings that the text must not contain."""
    regex: str | None = Field(default=None, min_length=1)
    """A pattern that must match somewhere in the text. It runs on RE2, so that no answer can make it hang."""
    equals: str | None = None
    """What the whole text must be, apart from white space at its ends."""
    ignore_case: bool = False
    """Whether `contains`, `lacks`, `regex` and `equals` ignore case."""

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
        """Describe the conditions that `text` fails, or return None. `what` is the message's name for the text."""
        text = text.replace("\r\n", "\n")
        fold = str.casefold if self.ignore_case else str
        problems = [f"does not contain {wanted!r}" for wanted in self.contains if fold(wanted) not in fold(text)]
        problems += [f"contains {unwanted!r}" for unwanted in self.lacks if fold(unwanted) in fold(text)]
        if self.equals is not None and fold(text.strip()) != fold(self.equals.strip()):
            problems.append(f"is not {self.equals!r}")
        flags = "(?i)" if self.ignore_case else ""
        try:
            if self.regex and not Regex(flags + self.regex).finds(text.rstrip("\n")):
                problems.append(f"does not match {self.regex!r}")
        except PatternError:
            problems.append("is too long to search")
        return f"{what} {' and '.join(problems)}: {_excerpt(text)}" if problems else None


class FileCheck(TextCheck):
    """Checks a file of the simulated tree. If a command may have changed the file, the world model reads it."""

    kind: str = "file"
    path: str = Field(min_length=1)
    """The file's path in the simulated tree."""
    exists: bool = True
    """Set it to false if the file must not exist."""
    may_ask_model = True

    @model_validator(mode="after")
    def _missing_file_has_no_text(self) -> Self:
        if not self.exists and self.has_conditions:
            raise ValueError("a file that must not exist has no text to check")
        return self

    async def failure(self, evidence: Evidence) -> str | None:
        with suppress(UnknownError):
            return self._known_failure(evidence)
        step = await evidence.probe(_FILE_SERVER, "read_file", {"file_path": evidence.files.resolve(self.path)})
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
    """Makes one more call after the episode, and checks its result. The agent never sees it, and it changes nothing."""

    kind: str = "probe"
    server: str | None = None
    """The server to call. It is needed only if several servers have the tool."""
    tool: str
    """The tool to call."""
    arguments: JSON = {}
    """The arguments of the call."""
    fields: JSON = {}
    """Values that the result must have, as a JSON object. Other keys are ignored, in nested objects too."""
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
            return f"{self.tool} {'failed' if step.is_error else 'did not fail'}: {_excerpt(step.text)}"
        if self.fields and not any(_matches(value, self.fields) for value in _json_values(step)):
            return f"the result of {self.tool} does not have {json.dumps(self.fields)}: {_excerpt(step.text)}"
        return self.mismatch(f"the result of {self.tool}", step.text)


def _json_values(step: Step) -> list[Any]:
    values = [step.result.get("structuredContent")]
    with suppress(ValueError, RecursionError):
        values.append(json.loads(step.text))
    return values


def _matches(value: Any, wanted: Any) -> bool:
    if isinstance(wanted, dict):
        return isinstance(value, dict) and all(
            key in value and _matches(value[key], item) for key, item in wanted.items()
        )
    return bool(value == wanted) and isinstance(value, bool) == isinstance(wanted, bool)


def _excerpt(text: str) -> str:
    """Quote a text for a message. A long one is cut between words, since half of an API key would not be masked."""
    if len(text) <= _SHOWN_CHARS:
        return repr(text)
    return f"{text[:_SHOWN_CHARS].rstrip(_API_KEY_CHARS) + '...'!r} ({len(text):,} characters)"
