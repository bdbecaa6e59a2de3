"""Selection of the files that the model has to see in order to predict what a command prints."""

import posixpath
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import count, islice

from aw_bridge.plugin import File, Files, UnknownError
from aw_bridge_plugins.domains.common.patterns import Glob, PatternError
from aw_bridge_plugins.domains.common.shell.script import Run
from aw_bridge_plugins.domains.common.shell.words import Word

_MAX_ITEMS = 40
_MAX_WORDS = 200
_MAX_GLOBS = 10
_LISTERS = {"ls", "find", "tree", "du", "git", "rg"}
_SEARCHERS = {"grep", "egrep", "fgrep", "rg"}
_MANIFESTS = {
    "make": "Makefile",
    "cargo": "Cargo.toml",
    "go": "go.mod",
    "tox": "tox.ini",
    **dict.fromkeys(("npm", "npx", "yarn", "pnpm"), "package.json"),
}
_RUNS_TESTS = {"pytest", "unittest", "tox", "test", "jest", "vitest"}
_TEST_FILE = re.compile(r"test_.*\.py|conftest\.py|.*(?:_test\.(?:py|go)|\.(?:test|spec)\.[jt]sx?)")
_PYTHON_IMPORT = re.compile(r"(?:^|;)[ \t]*+(?:from +([\w.]+) +import +\(?([\w, ]*)|import +([\w., ]+))", re.MULTILINE)
_QUOTED_PATH = re.compile(r"""["']([\w./-]{1,200})["']""")
_ENDINGS = ("", ".js", ".ts", ".tsx", ".mjs", "/index.js", "/index.ts")


def needed_paths(runs: Sequence[Run], files: Files) -> list[str]:
    """Return the paths to show: first those that the command names, then what they refer to, then the surroundings."""
    named: list[File] = []
    implied: list[File] = []
    around: list[File] = []
    code: list[File] = []
    globs = count()
    for run in runs[:_MAX_ITEMS]:
        folder = next(filter(None, run.folders), files.cwd)
        words = [word for word in run.words[:_MAX_WORDS] if not word.is_glob or next(globs) < _MAX_GLOBS]
        found = [file for word in words for file in _named_files(word, folder, files)]
        further = list(islice(_implied_files(run, folder, found, files), _MAX_ITEMS))
        named, implied = named + found, implied + further
        program = run.words[0].text if run.words else ""
        if run.is_unclear:
            code += found + further
        if run.is_unclear or (program in _LISTERS and not any(file.is_folder for file in found)):
            around += _known_files([folder], files)
        if run.is_unclear or program == "git":
            around += changed_below(folder, files)
    # Space is limited. What the agent changed comes first, and many tests must not crowd out the code.
    related = sorted([*implied[:3], *_referenced_files(code, files), *implied[3:]], key=lambda file: not file.step)
    return list(dict.fromkeys(file.path for file in (*named, *related, *around)))


def changed_below(folder: str, files: Files) -> list[File]:
    """Return the files below a folder that the episode has written or first seen, the latest first."""
    changed = [file for file in files.last_known_below(folder) if file.step and not file.is_folder]
    return sorted(changed, key=lambda file: -file.step)[:_MAX_ITEMS]


def files_mentioning(text: str, folder: str, files: Files) -> list[File]:
    """Return the files below a folder whose last known text has a word of a search pattern."""
    words = sorted(re.findall(r"\w{2,}", re.sub(r"\\.", " ", text.lower())), key=len)[-5:]
    below = (file for file in files.last_known_below(folder) if file.text)
    matching = (file for file in below if any(word in (file.text or "").lower() for word in words))
    return list(islice(matching, _MAX_ITEMS))


def _known_files(paths: Iterable[str], files: Files) -> Iterator[File]:
    return (file for path in paths if (file := files.last_known(path)))


def _named_files(word: Word, folder: str, files: Files) -> Iterator[File]:
    if word.is_dynamic or not word.text:
        return
    if word.is_glob:
        path = files.resolve(word.text, folder)
        with suppress(PatternError, UnknownError):
            glob, top = Glob(path), posixpath.dirname(re.split(r"[*?\[{]", path)[0])
            yield from islice((file for file in files.last_known_below(top) if glob.matches(file.path)), _MAX_ITEMS)
        return
    # A word may be a path, an option with one, pytest's path::test, or code that holds some.
    parts = [part for part in re.findall(r"[\w./-]+", word.text)[:_MAX_ITEMS] if part.strip("./")]
    yield from _known_files((files.resolve(text, folder) for text in (word.text, *parts)), files)


def _implied_files(run: Run, folder: str, named: Sequence[File], files: Files) -> Iterator[File]:
    """Yield the files that a program uses without naming them, such as a Makefile or the tests."""
    texts = [word.text for word in run.words]
    if not texts:
        return
    folders = [file.path for file in named if file.is_folder] or ([] if named else [folder])
    if texts[0] in _MANIFESTS:
        yield from _known_files([f"{folder}/{_MANIFESTS[texts[0]]}"], files)
    if texts[0].startswith("python") and len(texts) > 2 and texts[1] in ("-m", "-c"):
        yield from _imported_files(f"import {texts[2]}" if texts[1] == "-m" else texts[2], folder, files)
    if run.is_unclear and _RUNS_TESTS.intersection(texts[:3]):
        yield from (file for top in folders for file in files.last_known_below(top) if _TEST_FILE.fullmatch(file.name))
    if texts[0] in _SEARCHERS and (texts[0] == "rg" or any(re.match(r"-\w*[rR]|--rec", text) for text in texts)):
        pattern = next((word.text for word in run.words[1:] if not word.is_option), "")
        yield from (file for top in folders for file in files_mentioning(pattern, top, files))


def _referenced_files(code: Sequence[File], files: Files) -> list[File]:
    """Return the modules that these source files import, and the files that they name."""
    found = list({file.path: file for file in code if file.text}.values())[:_MAX_ITEMS]
    count_before = len(found)
    for file in found:
        text, folder = (file.text or "")[:100_000], posixpath.dirname(file.path)
        is_script = file.name.endswith((".sh", "Makefile"))
        quoted = re.findall(r"[\w./-]+", text) if is_script else _QUOTED_PATH.findall(text)
        tops = dict.fromkeys((folder, files.cwd))
        paths = (files.resolve(path + end, top) for path in quoted[:_MAX_WORDS] for top in tops for end in _ENDINGS)
        for other in (*_imported_files(text, folder, files), *_known_files(paths, files)):
            if len(found) < count_before + _MAX_ITEMS and not other.is_folder and other not in found:
                found.append(other)
    return found[count_before:]


def _imported_files(text: str, folder: str, files: Files) -> Iterator[File]:
    for package, members, plain in _PYTHON_IMPORT.findall(text)[:_MAX_ITEMS]:
        names = re.findall(r"[\w.]+", members or plain)[:_MAX_ITEMS]
        modules = [*(f"{(package.rstrip('.') and package + '.') or package}{name}" for name in names), package]
        for module in filter(None, modules):
            dots = len(module) - len(module.lstrip("."))
            tops = [folder + "/.." * (dots - 1)] if dots else [folder, f"{folder}/..", files.cwd, f"{files.cwd}/src"]
            stem = module.lstrip(".").replace(".", "/")
            paths = (f"{top}/{stem}{end}" for top in tops for end in (".py", "/__main__.py", "/__init__.py"))
            yield from (file for file in _known_files(paths, files) if file.text)
