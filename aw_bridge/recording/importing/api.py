"""The function `import_traces`, and its report."""

from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from aw_bridge.engine.extension.plugins import installed_plugins
from aw_bridge.engine.log.steps import Record
from aw_bridge.engine.store.store import Store
from aw_bridge.recording.importing.drafting import Drafter
from aw_bridge.recording.importing.grouping import Grouper
from aw_bridge.recording.importing.merging import Conversation
from aw_bridge.recording.importing.reading import TraceReader
from aw_bridge.recording.importing.scratch import scratch_database
from aw_bridge.recording.importing.storing import DraftQueue, EpisodeSaver
from aw_bridge.recording.importing.toolbox import Toolbox
from aw_bridge.recording.inferred_tools import is_inferred
from aw_bridge.util.errors import InputError
from aw_bridge.util.secrets.masker import Masker


class ImportReport(Record):
    """The outcome of `import_traces`."""

    episodes: int
    """How many episodes were added."""
    updated: int
    """How many episodes were in the store, and have grown since."""
    known: int
    """How many episodes were in the store already."""
    steps: int
    """How many steps were added."""
    without_calls: int
    """How many conversations were skipped, since they have no usable call."""
    calls_left_out: dict[str, int]
    """How many calls were left out, by what they have, such as `no result`."""
    formats: list[str]
    tools: dict[str, list[str]]
    """The names of each server's tools."""
    inferred: dict[str, list[str]]
    """By server, the tools whose schemas were inferred from their calls."""
    notes: list[str]
    """Sentences on what was skipped, and why."""


def import_traces(
    files: Sequence[Path], store: Path, *, server: str = "tools", format_name: str | None = None
) -> ImportReport:
    """Store the conversations in trace files as real episodes.

    All files are read before anything is stored, so an InputError leaves the store as it was.

    Args:
        files: The trace files. One conversation may be spread over several.
        store: The path of the episode store.
        server: The server of the tools whose trace names none.
        format_name: Read only this format. By default, each record's format is detected.
    """
    if not server.strip():
        raise InputError("--server needs a name.")
    if store.exists():
        Store(store).close()  # a store that can't be written should fail before the long read
    reader, masker = TraceReader(installed_plugins().importers, format_name), Masker.of_environment()
    toolbox = Toolbox(server, masker)
    with scratch_database() as scratch:
        grouper, drafter, queue = Grouper(scratch), Drafter(toolbox, masker), DraftQueue(scratch)
        for file in files:
            for fragment, record in reader.fragments(file):
                toolbox.declare(fragment.tools)
                grouper.add(fragment, record, file)
        without_calls = 0
        for group in grouper.groups():
            if draft := drafter.draft(Conversation(group), group.file):
                queue.add(draft)
            else:
                without_calls += 1
        notes = [*reader.notes, *_notes_on_calls(drafter, is_empty=not queue.count)]
        if not queue.count:
            where = files[0] if len(files) == 1 else "these files"
            raise InputError("\n".join([f"There is no tool call with its arguments and result in {where}.", *notes]))
        with closing(Store(store)) as opened:
            saver = EpisodeSaver(opened, world := toolbox.world())
            for batch in queue.batches():
                with opened.transaction():
                    for draft in batch:
                        saver.save(draft)
    inferred = {name: [tool.name for tool in each.tools if is_inferred(tool)] for name, each in world.servers.items()}
    return ImportReport(
        episodes=saver.counts["added"],
        updated=saver.counts["updated"],
        known=saver.counts["known"],
        steps=saver.counts["steps"],
        without_calls=without_calls,
        calls_left_out=dict(drafter.left_out),
        formats=list(reader.formats),
        tools={name: list(each.tools_by_name) for name, each in world.servers.items()},
        inferred={name: tools for name, tools in inferred.items() if tools},
        notes=notes,
    )


def _notes_on_calls(drafter: Drafter, *, is_empty: bool) -> list[str]:
    notes = [f"Calls left out, since they have {what}: {number}." for what, number in drafter.left_out.items()]
    return [*notes, *filter(None, drafter.advice)] if notes or is_empty else []
