"""Taking in what the model answered in a file tool's place."""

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
from aw_bridge_plugins.domains.common.file_tools import ToolError, is_there, last_known_in
from aw_bridge_plugins.domains.common.replies import unfenced
from aw_bridge_plugins.domains.common.tools import as_code

UNCHANGED = "(unchanged)"
"""The model's reply to a read, in place of a copy of the text that was last known."""
UNCHANGED_NOTE = f"If a file, a list or a search's result is still as it was last known, you may reply: {UNCHANGED}"
_SHELL_RESULT = re.compile(r"(?:Command|Output): .*\nExit Code: \d+.*", re.DOTALL)
# What every model is shown whole. Of more than this, it may have seen only a part.
_SHOWN_PATHS = 24
_SHOWN_CHARS = 20_000


def aimed_at(path: str, known: Known) -> list[tuple[Step, str]]:
    """The steps that may have changed a path by naming it or its folder, each with its last kind of change."""
    path = known.files.resolve(path)

    def is_aimed(kind: str, place: str) -> bool:
        is_folder_above = is_within(path, place) and not is_within(known.files.cwd, place)
        return kind != "guess" and (place == path or (is_folder_above and kind != "forget_text"))

    found = ((step, [c.kind for c in step.changes if is_aimed(c.kind, c.to or c.path)]) for step in known.since(path))
    return [(step, "guess_copy" if "guess_copy" in kinds else kinds[-1]) for step, kinds in found if kinds]


def may_be_removed(path: str, known: Known) -> bool:
    """Whether the last step that named a path, or its folder, was one that could remove it."""
    return [kind for _, kind in aimed_at(path, known)][-1:] == ["forget"]


def taken_in(
    call: Call, result: JSON, known: Known, exact: Callable[[], JSON], learn: Callable[[], None], *, is_edit: bool
) -> JSON:
    """The result to give. Once the tree has taken in the model's answer, it can often put it in the real words."""
    if not result["isError"] and not known.exact:
        with suppress(UnknownError):
            exact()  # only to keep the tree in step
            return result
    learn()
    if known.exact and not is_edit:
        with suppress(UnknownError):
            return exact()
        return keep(call, result, known)
    return result


def exact_or_kept(call: Call, known: Known, run: Callable[[], JSON]) -> JSON:
    """The tree's answer, or else the one that the model gave to the same call since the tree last changed."""
    try:
        return run()
    except UnknownError:
        version, result = known.recall(as_code(call.tool.name, call.arguments), (None, None))
        if version is None or version != known.files.version:
            raise
        return dict(result)


def keep(call: Call, result: JSON, known: Known) -> JSON:
    """For an answer that the tree can't take in, such as a search's or a part of a file."""
    if not result["isError"] and known.files.version is not None:
        known.remember(as_code(call.tool.name, call.arguments), [known.files.version, result])
    return result


def learn_text(files: Files, path: str, text: str) -> None:
    """Take a file's content from the model, unless it is known."""
    before = files.last_known(path)
    if is_there(files, path) is False or (before and before.is_current):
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
    """Take a folder's list from the model, unless it lacks names that the model may not have been shown.

    `shown` is the folder that the model was told of, if that is one above `path`.
    """
    files, path, listed = known.files, known.files.resolve(path), {name.rstrip("/") for name in names}
    is_large = len(list(islice(files.last_known_below(shown or path), _SHOWN_PATHS + 1))) > _SHOWN_PATHS
    left_out = (file for file in last_known_in(files, path) if file.name not in listed)
    if not is_large or all(aimed_at(file.path, known) for file in left_out):
        files.learn_names(path, names)


def last_result(folder: str, known: Known, run: Callable[[Known], JSON]) -> JSON | None:
    """What a list or a search would give if nothing had changed. No model can search a tree that it has not seen."""
    if (top := known.files.last_known(folder)) and (top.text or any(known.files.last_known_below(folder))):
        with suppress(UnknownError):
            return run(known.scratch(trusting=True))
    return None


def says_unchanged(reply: str) -> bool:
    return unfenced(reply).strip(" \n().`*\"'").lower() == "unchanged"


def confirmed_result(call: Call, result: JSON | None, known: Known) -> Answer:
    if result is None:
        raise UnusableReplyError("there is no earlier result. Give the tool's own")
    return Answer(keep(call, result, known), result_text(result))


def is_confirmed(files: Files, path: str, reply: str) -> bool:
    """Whether the model said that the file is as it was last known, which it is from now on."""
    before = files.last_known(path)
    if not says_unchanged(reply):
        return False
    if before is None or before.text is None:
        raise UnusableReplyError(f"nobody has seen {path} before. Give the tool's result")
    files.learn_text(path, before.text)
    return True


def answered(run: Callable[[], JSON]) -> Answer:
    """The exact result after a confirmation. The transcript keeps it too, as the example for later turns."""
    try:
        result = run()
    except UnknownError:
        raise UnusableReplyError("the file may have changed. Give the tool's result") from None
    return Answer(result, result_text(result))


def learn_missing(files: Files, path: str) -> None:
    """The model said that there is no such file."""
    if is_there(files, path):
        raise UnusableReplyError(f"{path} does exist")
    files.remove(path)


def note_edit(path: str, known: Known, edit: Callable[[Known], object]) -> None:
    """The model let an edit succeed on a file that is not known. The last known text takes it, if it can."""
    before, scratch = known.files.last_known(path), known.scratch()
    if before and before.text is not None:
        scratch.files.learn_text(path, before.text)
        with suppress(UnknownError, ToolError):
            edit(scratch)
            known.files.guess_text(path, scratch.files.read(path))
            return
    known.files.forget_text(path)
