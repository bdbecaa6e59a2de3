"""The function `import_traces`, and its report."""

from collections import Counter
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
from aw_bridge.util.values import shorten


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
    left_out: dict[str, int]
    """What else was left out, and how often. For what could not be read, the number counts the records that had it."""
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
    masker = Masker.of_environment()
    reader, toolbox = TraceReader(installed_plugins().importers, format_name, masker), Toolbox(server, masker)
    with scratch_database() as scratch:
        grouper, drafter, queue = Grouper(scratch), Drafter(toolbox, masker), DraftQueue(scratch)
        for file in files:
            for fragment, record in reader.fragments(file):
                toolbox.declare(fragment.tools)
                grouper.add(fragment, record, file)
        without_calls, left_out = 0, Counter[str]()
        if grouper.repeats:
            left_out["records that are exact copies of earlier ones"] = grouper.repeats
        for group in grouper.groups():
            conversation = Conversation(group)
            left_out += conversation.leftovers.counts
            if draft := drafter.draft(conversation, group.file):
                queue.add(draft)
            else:
                without_calls += 1
        notes = [*reader.notes, *reader.notes_on_skipped()]
        notes += [f"Left out {what}: {number}." for what, number in left_out.items()]
        notes += _notes_on_calls(drafter, is_empty=not queue.count)
        if not queue.count:
            where = files[0] if len(files) == 1 else "these files"
            raise InputError("\n".join([f"There is no tool call with its arguments and result in {where}.", *notes]))
        with closing(Store(store)) as opened:
            saver = EpisodeSaver(opened, world := toolbox.world())
            for batch in queue.batches():
                with opened.transaction():
                    for draft in batch:
                        saver.save(draft)
            if server in world.servers and (known := saver.known_servers()) and server not in known:
                notes.append(
                    f"The episodes that the store already has keep their servers: {', '.join(sorted(known))}. "
                    f"To import them as {server!r}, delete them first with `aw-bridge episodes delete`."
                )
    inferred = {name: [tool.name for tool in each.tools if is_inferred(tool)] for name, each in world.servers.items()}
    return ImportReport(
        episodes=saver.counts["added"],
        updated=saver.counts["updated"],
        known=saver.counts["known"],
        steps=saver.counts["steps"],
        without_calls=without_calls,
        calls_left_out=dict(drafter.calls_left_out),
        left_out=dict(reader.skipped + left_out),
        formats=list(reader.formats),
        tools={name: list(each.tools_by_name) for name, each in world.servers.items()},
        inferred={name: tools for name, tools in inferred.items() if tools},
        notes=notes,
    )


def _notes_on_calls(drafter: Drafter, *, is_empty: bool) -> list[str]:
    notes = [
        f"Left out calls that have {what}: {number} ({shorten(', '.join(sorted(drafter.tools_left_out[what])), 200)})."
        for what, number in drafter.calls_left_out.items()
    ]
    return [*notes, *filter(None, drafter.advice)] if notes or is_empty else []
