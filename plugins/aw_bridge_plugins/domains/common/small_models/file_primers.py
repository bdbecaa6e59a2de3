"""Primers for a small model that has to read, list or search files that are no longer known."""

import posixpath
from dataclasses import replace

from aw_bridge.plugin import JSON, File, Known, Needs, Primer, Step, result_text
from aw_bridge_plugins.domains.common.file_tools import exists_if_known
from aw_bridge_plugins.domains.common.file_updates import UNCHANGED, may_be_removed, steps_naming
from aw_bridge_plugins.domains.common.tools import as_code

MAX_CHARS = 2400
_OTHER_EXAMPLES = [
    ("echo hi > a.txt", "a.txt", "hi"),
    ("npm test", "index.js", UNCHANGED),
    ("python run.py", "util.py", UNCHANGED),
]
_REMOVAL_EXAMPLES = [
    ("rm logs/*.tmp", "app.log", UNCHANGED),
    ("mv a.py b.py", "a.py", "Error: File not found: a.py"),
    ("rm old.md", "old.md", "Error: File not found: old.md"),
]
_REWRITE_EXAMPLES = [
    ("import os\nMAX = 40\nprint(MAX)", "sed -i s/40/55/ size.py", "import os\nMAX = 55\nprint(MAX)"),
    ("", "echo ready > b.txt", "ready"),
    ("red\ngreen", "echo blue >> a.txt", "red\ngreen\nblue"),
    ("USER=kit\nDIR=/tmp/kit", "sed -i s/tmp/home/ app.ini", "USER=kit\nDIR=/home/kit"),
]


def for_read(path: str, known: Known) -> Needs:
    """Return what the model needs in order to answer a read of `path`."""
    path = known.files.resolve(path)
    after_git = any("git" in step.tool + _call_as_text(step) for step in known.since(path))
    return Needs([path], primer=_read_primer(path, known), originals=[path] if after_git else [])


def for_search(needs: Needs, folder: str, last: JSON | None, known: Known) -> Needs:
    """Extend the `needs` of a listing or a search with `last`, its result on the files as they were last known."""
    if last is None:
        return needs
    text = result_text(last)
    more = "\n(and more)" if len(text) > 8000 else ""
    screen = f"With the files as last known, the result would be:\n{text[:8000]}{more}"
    return replace(needs, screen=screen, primer=_unchanged_primer(folder, known))


def _read_primer(path: str, known: Known) -> Primer | None:
    """Return the primer for reading a file, or None if nobody has seen the file."""
    file = known.files.last_known(path)
    if file is None and posixpath.basename(path) in created_in(posixpath.dirname(path), known):
        return rewrite_primer(File(path, False, "", False, None, 0), known)
    if file is None or file.text is None:
        return None
    return rewrite_primer(file, known) or _unchanged_primer(path, known)


def _unchanged_primer(path: str, known: Known) -> Primer:
    """Return a primer that asks whether a path has changed, since a small model garbles a text that it copies."""
    later = "; ".join(_call_as_text(step)[:200] for step in known.since(path)[-3:])
    examples = _REMOVAL_EXAMPLES if may_be_removed(path, known) else _OTHER_EXAMPLES
    turns = [(f"After: {call}\nRead: {name}", reply) for call, name, reply in examples]
    role = f"Reply {UNCHANGED} if the commands left the file alone. Otherwise reply with its new text."
    return Primer(role, turns, f"After: {later}\nRead: {posixpath.basename(path)}")


def rewrite_primer(file: File, known: Known) -> Primer | None:
    """Return a primer that asks for a short file's new text, or None unless a later call wrote to it by name."""
    if file.text is None or len(file.text) > MAX_CHARS or not (changes := changes_to(file, known)):
        return None
    turns = [(f"Text:\n{before}\nChange: {change}", after) for before, change, after in _REWRITE_EXAMPLES]
    question = f"Text:\n{file.text.rstrip()}\n{changes}".rstrip()
    return Primer("Reply with only the whole text, after the change.", turns, question)


def created_in(folder: str, known: Known) -> set[str]:
    """Return the names of the files in a folder that a call wrote to, where no file was known before."""
    paths = {change.path for step in known.doubtful for change in step.changes if change.kind == "forget_text"}
    new = (path for path in paths if posixpath.dirname(path) == folder and known.files.last_known(path) is None)
    return {
        posixpath.basename(path)
        for path in new
        if not may_be_removed(path, known) and exists_if_known(known.files, path) is None
    }


def changes_to(file: File, known: Known) -> str:
    """Describe the latest calls that wrote to the file by name. A small model can't work out what others did to it."""
    calls = [_call_as_text(step) for step, kind in steps_naming(file.path, known) if kind == "forget_text"]
    return "".join(f"Change: {call[:600]}\n" for call in calls[-3:])


def _call_as_text(step: Step) -> str:
    is_shell = isinstance(step.arguments.get("command"), str) and "path" not in step.arguments
    return str(step.arguments["command"]) if is_shell else as_code(step.tool, step.arguments)
