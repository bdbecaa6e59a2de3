"""What a small model is shown for a read, a list or a search of files that are no longer known."""

import posixpath
from dataclasses import replace

from aw_bridge.plugin import JSON, File, Known, Needs, Primer, Step, result_text
from aw_bridge_plugins.domains.common.file_tools import is_there
from aw_bridge_plugins.domains.common.file_updates import UNCHANGED, aimed_at, may_be_removed
from aw_bridge_plugins.domains.common.tools import as_code

MOST_CHARS = 2400
_LATER = [
    ("echo hi > a.txt", "a.txt", "hi"),
    ("npm test", "index.js", UNCHANGED),
    ("python run.py", "util.py", UNCHANGED),
]
_REMOVING = [
    ("rm logs/*.tmp", "app.log", UNCHANGED),
    ("mv a.py b.py", "a.py", "Error: File not found: a.py"),
    ("rm old.md", "old.md", "Error: File not found: old.md"),
]
_CHANGES = [
    ("import os\nMAX = 40\nprint(MAX)", "sed -i s/40/55/ size.py", "import os\nMAX = 55\nprint(MAX)"),
    ("", "echo ready > b.txt", "ready"),
    ("red\ngreen", "echo blue >> a.txt", "red\ngreen\nblue"),
    ("USER=kit\nDIR=/tmp/kit", "sed -i s/tmp/home/ app.ini", "USER=kit\nDIR=/home/kit"),
]


def for_read(path: str, known: Known) -> Needs:
    path = known.files.resolve(path)
    after_git = any("git" in step.tool + _as_text(step) for step in known.since(path))
    return Needs([path], primer=_reading(path, known), originals=[path] * after_git)


def for_search(needs: Needs, folder: str, last: JSON | None, known: Known) -> Needs:
    """`needs` for a list or a search, with its result as last known."""
    if last is None:
        return needs
    text = result_text(last)
    told = f"With the files as last known, the result would be:\n{text[:8000]}" + "\n(and more)" * (len(text) > 8000)
    return replace(needs, screen=told, primer=_asking(folder, known))


def _reading(path: str, known: Known) -> Primer | None:
    """None for a file that nobody has seen."""
    file = known.files.last_known(path)
    if file is None and posixpath.basename(path) in made_in(posixpath.dirname(path), known):
        return rewriting(File(path, False, "", False, None, 0), known)
    if file is None or file.text is None:
        return None
    return rewriting(file, known) or _asking(path, known)


def _asking(path: str, known: Known) -> Primer:
    """Such a model garbles a text that it copies, so it is only asked whether there is anything to tell."""
    later = "; ".join(_as_text(step)[:200] for step in known.since(path)[-3:])
    examples = _REMOVING if may_be_removed(path, known) else _LATER
    turns = [(f"After: {call}\nRead: {name}", reply) for call, name, reply in examples]
    role = f"Reply {UNCHANGED} if the commands left the file alone. Otherwise reply with its new text."
    return Primer(role, turns, f"After: {later}\nRead: {posixpath.basename(path)}")


def rewriting(file: File, known: Known) -> Primer | None:
    """For a short file that a later call wrote to by name."""
    if file.text is None or len(file.text) > MOST_CHARS or not (changes := changes_to(file, known)):
        return None
    turns = [(f"Text:\n{before}\nChange: {change}", after) for before, change, after in _CHANGES]
    question = f"Text:\n{file.text.rstrip()}\n{changes}".rstrip()
    return Primer("Reply with only the whole text, after the change.", turns, question)


def made_in(folder: str, known: Known) -> set[str]:
    """The names of files that a later call wrote to, where none was known to be."""
    paths = {change.path for step in known.doubtful for change in step.changes if change.kind == "forget_text"}
    new = (path for path in paths if posixpath.dirname(path) == folder and known.files.last_known(path) is None)
    return {
        posixpath.basename(path)
        for path in new
        if not may_be_removed(path, known) and is_there(known.files, path) is None
    }


def changes_to(file: File, known: Known) -> str:
    """The later calls that wrote to the file by name. A small model can't work out what others did to it."""
    calls = [_as_text(step) for step, kind in aimed_at(file.path, known) if kind == "forget_text"]
    return "".join(f"Change: {call[:600]}\n" for call in calls[-3:])


def _as_text(step: Step) -> str:
    is_shell = isinstance(step.arguments.get("command"), str) and "path" not in step.arguments
    return str(step.arguments["command"]) if is_shell else as_code(step.tool, step.arguments)
