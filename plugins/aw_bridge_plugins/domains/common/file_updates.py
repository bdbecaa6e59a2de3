"""Updates of the file tree from what the model answered for a file tool."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import islice

from aw_bridge.plugin import (
    JSON,
    Answer,
    Call,
    Files,
    Known,
    Step,
    UnknownError,
    UnusableReplyError,
    is_within,
    result_text,
)
from aw_bridge_plugins.domains.common.file_tools import ToolError, exists_if_known, last_known_in
from aw_bridge_plugins.domains.common.replies import unfenced
from aw_bridge_plugins.domains.common.tools import as_code

UNCHANGED = "(unchanged)"
"""What the model may reply to a read, instead of copying the text that was last known."""
UNCHANGED_NOTE = f"If a file, a list or a search's result is still as it was last known, you may reply: {UNCHANGED}"
_SHELL_RESULT = re.compile(r"(?:Command|Output): .*\nExit Code: \d+.*", re.DOTALL)
# Every model is shown this much in full. Of anything larger, it may have seen only a part.
_SHOWN_PATHS = 24
_SHOWN_CHARS = 20_000


def steps_naming(path: str, known: Known) -> list[tuple[Step, str]]:
    """Return the steps that may have changed a path by naming it or its folder, each with its last kind of change."""
    path = known.files.resolve(path)

    def names_path(kind: str, place: str) -> bool:
        is_folder_above = is_within(path, place) and not is_within(known.files.cwd, place)
        return kind != "guess" and (place == path or (is_folder_above and kind != "forget_text"))

    found = ((step, [c.kind for c in step.changes if names_path(c.kind, c.to or c.path)]) for step in known.since(path))
    return [(step, "guess_copy" if "guess_copy" in kinds else kinds[-1]) for step, kinds in found if kinds]


def may_be_removed(path: str, known: Known) -> bool:
    """Whether the last step that named a path, or its folder, was one that could remove it."""
    return [kind for _, kind in steps_naming(path, known)][-1:] == ["forget"]


def absorb_result(
    call: Call, result: JSON, known: Known, exact: Callable[[], JSON], learn: Callable[[], None], *, is_edit: bool
) -> JSON:
    """Update the tree from the model's `result`, and return the result for the agent.

    `learn` makes the update. After that, `exact` can often answer from the tree in the real tool's wording.
    """
    if not result["isError"] and not known.exact:
        with suppress(UnknownError):
            exact()  # run only for its effect on the tree
            return result
    learn()
    if known.exact and not is_edit:
        with suppress(UnknownError):
            return exact()
        return _cache_result(call, result, known)
    return result


def exact_or_cached(call: Call, known: Known, run: Callable[[], JSON]) -> JSON:
    """Answer from the tree, or else repeat the model's answer to the same call if the tree has not changed since."""
    try:
        return run()
    except UnknownError:
        version, result = known.recall(as_code(call.tool.name, call.arguments), (None, None))
        if version is None or version != known.files.version:
            raise
        return dict(result)


def _cache_result(call: Call, result: JSON, known: Known) -> JSON:
    """Cache and return a result that can't be stored in the tree, such as that of a search or of a partial read."""
    if not result["isError"] and known.files.version is not None:
        known.remember(as_code(call.tool.name, call.arguments), [known.files.version, result])
    return result


def learn_text(files: Files, path: str, text: str) -> None:
    """Store the model's text as a file's content, unless the content is already known."""
    before = files.last_known(path)
    if exists_if_known(files, path) is False or (before and before.is_current):
        return
    old = before.text or "" if before else ""
    if _SHELL_RESULT.fullmatch(text) and "Exit Code:" not in old:
        raise UnusableReplyError("it is a command's result. Give the file's content")
    text = re.sub(rf"\AFile {re.escape(files.resolve(path))}(?:, as it was last known)?:\n", "", text)
    text = text if old.lstrip().startswith("```") else unfenced(text)
    if len(old) > _SHOWN_CHARS and len(text) < len(old) * 0.95:
        return
    # The white space that ends a file seldom survives a model's reply.
    if old.rstrip() == text.rstrip() and old:
        text = old
    elif old.endswith("\n") and text and not text.endswith("\n"):
        text += "\n"
    files.learn_text(path, text)


def learn_names(path: str, names: Sequence[str], known: Known, shown: str | None = None) -> None:
    """Store the model's listing of a folder, unless it lacks names that the model may not have been shown.

    `shown` is the folder that the model was told about, if that is one above `path`.
    """
    files, path, listed = known.files, known.files.resolve(path), {name.rstrip("/") for name in names}
    is_large = len(list(islice(files.last_known_below(shown or path), _SHOWN_PATHS + 1))) > _SHOWN_PATHS
    left_out = (file for file in last_known_in(files, path) if file.name not in listed)
    if not is_large or all(steps_naming(file.path, known) for file in left_out):
        files.learn_names(path, names)


def unchanged_result(folder: str, known: Known, run: Callable[[Known], JSON]) -> JSON | None:
    """Return what a listing or a search would give if nothing had changed, or None if that is not known.

    The model needs this result, since it can't search a tree that it has not seen.
    """
    if (top := known.files.last_known(folder)) and (top.text or any(known.files.last_known_below(folder))):
        with suppress(UnknownError):
            return run(known.scratch(trusting=True))
    return None


def says_unchanged(reply: str) -> bool:
    """Whether the model's reply is `UNCHANGED`, give or take some punctuation."""
    return unfenced(reply).strip(" \n().`*\"'").lower() == "unchanged"


def confirmed_search(call: Call, result: JSON | None, known: Known) -> Answer:
    """Return the last known result of a listing or a search, which the model has said is unchanged."""
    if result is None:
        raise UnusableReplyError("there is no earlier result. Give the tool's own")
    return Answer(_cache_result(call, result, known), result_text(result))


def confirmed_read(files: Files, path: str, reply: str, exact: Callable[[], JSON]) -> Answer | None:
    """If the model said that a file is unchanged, mark it as known again and answer the read with `exact`.

    The transcript keeps the exact result too, as the example for later turns. Returns None for any other reply.
    """
    before = files.last_known(path)
    if not says_unchanged(reply):
        return None
    if before is None or before.text is None:
        raise UnusableReplyError(f"nobody has seen {path} before. Give the tool's result")
    files.learn_text(path, before.text)
    try:
        result = exact()
    except UnknownError:
        raise UnusableReplyError("the file may have changed. Give the tool's result") from None
    return Answer(result, result_text(result))


def learn_missing(files: Files, path: str) -> None:
    """Record the model's claim that there is no such file. Raises UnusableReplyError if it is known to exist."""
    if exists_if_known(files, path):
        raise UnusableReplyError(f"{path} does exist")
    files.remove(path)


def note_edit(path: str, known: Known, edit: Callable[[Known], object]) -> None:
    """Record that the model let an edit of an unknown file succeed. If it applies to the last known text, apply it."""
    before, scratch = known.files.last_known(path), known.scratch()
    if before and before.text is not None:
        scratch.files.learn_text(path, before.text)
        with suppress(UnknownError, ToolError):
            edit(scratch)
            known.files.guess_text(path, scratch.files.read(path))
            return
    known.files.forget_text(path)
