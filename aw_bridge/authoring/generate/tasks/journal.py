"""The journal, which saves each proposal's outcome as soon as it is known."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from aw_bridge.authoring.generate.tasks.deduplication import PromptIndex
from aw_bridge.engine.log.steps import Record
from aw_bridge.util.documents.json_lines import as_line, read_lines
from aw_bridge.util.documents.text import write_text
from aw_bridge.util.documents.validation import Parsed, validated
from aw_bridge.util.errors import InputError
from aw_bridge.util.values import JSON
from aw_bridge.wiring.own_files import append_line

JOURNAL_VERSION = 1


class JournalHeader(Record):
    """A journal's first line: the settings that must be the same in order to resume it."""

    version: int = JOURNAL_VERSION
    world: str
    """The hash of the world without its tasks."""
    author: str
    about: str | None
    seed: int


class Proposal(Record):
    """The outcome of one proposal: a task, or the reason why it was rejected."""

    number: int
    task: JSON | None = None
    prompt: str | None = None
    reason: str | None = None
    detail: str | None = None


class Journal:
    """Records proposals and counts them in numerical order, so that it does not matter which one finishes first."""

    def __init__(
        self, path: Path, header: JournalHeader, earlier: Iterable[Proposal], known: PromptIndex, wanted: int
    ) -> None:
        self.tasks: list[JSON] = []
        self.rejected = Counter[str]()
        self.counted = 0
        self.proposals = {proposal.number: proposal for proposal in earlier}
        self._path, self._known, self._wanted = path, known, wanted
        write_text(path, "".join(map(as_line, [dict(header), *map(_values, self.proposals.values())])))
        self._count()

    @property
    def is_full(self) -> bool:
        return len(self.tasks) >= self._wanted

    def add(self, proposal: Proposal) -> None:
        append_line(self._path, _values(proposal))
        self.proposals[proposal.number] = proposal
        self._count()

    def find_duplicate(self, prompt: str) -> str | None:
        """Return a near-duplicate among the tasks counted so far, which all precede any unfinished proposal."""
        return self._known.find_similar(prompt)

    def _count(self) -> None:
        while not self.is_full and (proposal := self.proposals.get(self.counted)):
            self.counted += 1
            if proposal.prompt and self.find_duplicate(proposal.prompt):
                self.rejected["duplicate"] += 1
            elif proposal.task is None:
                self.rejected[proposal.reason or "unusable"] += 1
            else:
                self.tasks.append(proposal.task)
                self._known.add(proposal.task["prompt"])


def read_journal(path: Path) -> tuple[JournalHeader, list[Proposal]]:
    lines = list(read_lines(path, may_be_cut_off=True)) or [(1, {})]
    if isinstance(version := lines[0][1].get("version"), int) and version > JOURNAL_VERSION:
        raise InputError(f"{path} was written by a newer aw-bridge. Upgrade to resume it.")

    def read(shape: type[Parsed], number: int, values: JSON) -> Parsed:
        return validated(shape, values, (), lambda _, why: InputError(f"{path}:{number}: it can't be resumed: {why}"))

    return read(JournalHeader, *lines[0]), [read(Proposal, *line) for line in lines[1:]]


def _values(proposal: Proposal) -> JSON:
    return {key: value for key, value in proposal if value is not None}
