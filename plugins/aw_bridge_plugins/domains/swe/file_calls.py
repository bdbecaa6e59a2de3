"""Calls of the file tools: answering them from the tree, and updating the tree when the model has answered."""

import re
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from aw_bridge.plugin import (
    JSON,
    Answer,
    Call,
    Files,
    Known,
    UnknownError,
    UnusableReplyError,
    error_result,
    text_result,
)
from aw_bridge_plugins.domains.common import file_updates as updates
from aw_bridge_plugins.domains.common.file_tools import ToolError, result_of
from aw_bridge_plugins.domains.common.patterns import PatternError
from aw_bridge_plugins.domains.swe import contents, finding
from aw_bridge_plugins.domains.swe.editor import Editor
from aw_bridge_plugins.domains.swe.tools import EDITOR, FINDERS

_TOOLS: dict[str, Callable[[JSON, Files], str]] = {
    "read_file": contents.read_file,
    "edit": contents.edit,
    "list_directory": finding.list_directory,
    "glob": finding.glob,
    "grep_search": finding.grep_search,
}
_MISSING = re.compile(
    r"(?:Error[^\n:]*: )?(?:File not found|Directory not found|Path does not exist|ENOENT|No such file"
    r"|Invalid `path` parameter: [^\n]* does not exist)"
)
_FAILED = re.compile(
    r"(?:Error[^\n:]*: |ERROR:|Failed to edit|No changes to apply|No replacement was performed|No edit history"
    r"|File already exists|Path is (?:not )?a directory|Invalid `\w+` parameter|Permission denied|EACCES)"
)
_NUMBERED = re.compile(r" *(\d+)(?:\t(.*))?")


def exact(call: Call, known: Known) -> JSON:
    """Return a call's result without asking the model. Raises UnknownError if that is not possible."""
    return updates.exact_or_cached(call, known, lambda: result_of(lambda: _run(call, known)))


def _run(call: Call, known: Known) -> str:
    if call.tool.name == EDITOR:
        return Editor(call.arguments, known).run()
    if call.tool.name == "write_file":
        return contents.write_file(call.arguments, known)
    try:
        return _TOOLS[call.tool.name](call.arguments, known.files)
    except PatternError as error:
        raise ToolError(f"Error during {call.tool.name}: {error}") from None


def last_known_result(call: Call, known: Known) -> JSON | None:
    """Return what a listing or a search would give if nothing had changed, or None."""
    if call.tool.name not in FINDERS:
        return None
    return updates.unchanged_result(path_of(call), known, lambda scratch: result_of(lambda: _run(call, scratch)))


def path_of(call: Call) -> str:
    """Return the path that a call is about, by default the working folder."""
    return str(call.arguments.get("file_path") or call.arguments.get("path") or ".")


def read_result(call: Call, observation: str, known: Known) -> JSON | Answer:
    """Update the tree from the model's observation, and return the result for the agent.

    If the tree can now answer the call, the result has the real tool's wording.
    """
    files, path = known.files, path_of(call)
    command = call.arguments["command"] if call.tool.name == EDITOR else call.tool.name
    is_edit = command in ("write_file", "edit", "create", "str_replace", "insert", "undo_edit")
    from_tree = partial(exact, call, known)
    if command in ("read_file", "view") and (answer := updates.confirmed_read(files, path, observation, from_tree)):
        return answer
    if command in FINDERS and updates.says_unchanged(observation):
        return updates.confirmed_search(call, last_known_result(call, known), known)
    result = _as_result(observation, path, files, is_read=command == "read_file")

    def learn() -> None:
        if result["isError"]:
            if _MISSING.match(observation.lstrip()):
                updates.learn_missing(files, path)
        elif is_edit:
            _learn_edit(call, command, known)
        elif command == "read_file":
            _learn_read(call.arguments, observation, path, files)
        elif command == "view" and not call.arguments.get("view_range"):
            _learn_view(observation, path, files)
        elif command == "list_directory" and not call.arguments.get("ignore"):
            _learn_listing(observation, path, known)

    return updates.absorb_result(call, result, known, from_tree, learn, is_edit=is_edit)


def _as_result(observation: str, path: str, files: Files, *, is_read: bool) -> JSON:
    text, before = observation.strip(), files.last_known(path)
    # A file may start like an error, as a log does.
    is_content = is_read and ("\n" in text or (before is not None and (before.text or "").startswith(text)))
    failed = not is_content and (_MISSING.match(text) or _FAILED.match(text))
    if not text and not is_read:
        raise UnusableReplyError("it is empty, and this tool always says something")
    return error_result(text) if failed else text_result(observation)


def _learn_edit(call: Call, command: str, known: Known) -> None:
    path = path_of(call)
    if command in ("write_file", "create") or call.arguments.get("old_string") == "":
        known.files.remove(path)  # it succeeded, so nothing was in the way
        with suppress(UnknownError):
            exact(call, known)
        return
    updates.note_edit(path, known, lambda scratch: _run(call, scratch))
    if call.tool.name == EDITOR:
        Editor(call.arguments, known).lose_history()


def _learn_read(args: JSON, observation: str, path: str, files: Files) -> None:
    part = re.match(r"Showing lines (\d+)-(\d+) of (\d+) total lines\.\s+---\n\n?", observation)
    ends_early = observation.count("\n") + 1 < args.get("limit", contents.MAX_LINES)
    is_whole = (part[1], part[2]) == ("1", part[3]) if part else ends_early and not args.get("offset")
    if is_whole and not observation.startswith("Cannot display content") and not observation.endswith("[truncated]"):
        updates.learn_text(files, path, observation[part.end() if part else 0 :])


def _learn_view(observation: str, path: str, files: Files) -> None:
    before = files.last_known(path)
    is_folder = observation.startswith("Here's the files") or (before and before.is_folder)
    if is_folder or "<response clipped>" in observation:
        return
    has_heading = observation.startswith("Here's the result")
    body = observation.partition("\n")[2] if has_heading else observation
    lines = [_NUMBERED.fullmatch(line) for line in body.rstrip("\n").split("\n")]
    if all(line and int(line[1]) == number for number, line in enumerate(lines, 1)):
        updates.learn_text(files, path, "\n".join(line[2] or "" for line in lines if line))
    elif not has_heading:
        updates.learn_text(files, path, observation)
    else:
        raise UnusableReplyError("each line of the file starts with its number and a tab")


def _learn_listing(observation: str, path: str, known: Known) -> None:
    if re.fullmatch(r"Directory .* is empty\.?", observation.strip()):
        updates.learn_names(path, [], known)
        return
    head, _, body = observation.strip().partition("\n")
    if not re.match(r"Listed \d+ item|Directory listing for ", head):
        raise UnusableReplyError(f"a list starts with 'Listed N item(s) in {path}:', and has one name on each line")
    if not re.search(r"truncated\] \.\.\.", body):
        names = [line.strip() for line in body.partition("\n\n(")[0].split("\n") if line.strip() not in ("", "---")]
        entries = [re.sub(r"^\[DIR\] (.*?)/?$", r"\1/", name.removeprefix("[FILE] ")) for name in names]
        updates.learn_names(path, entries + _ignored_names(path, known.files), known)


def _ignored_names(path: str, files: Files) -> list[str]:
    """Return the names that git ignores in a folder.

    A listing leaves them out, but that does not mean they are gone.
    """
    return [f"{file.name}/" if file.is_folder else file.name for file in finding.ignored_in(path, files)]
