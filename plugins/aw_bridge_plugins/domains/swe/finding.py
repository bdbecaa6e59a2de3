"""Qwen Code's `list_directory`, `glob` and `grep_search`, answered from the file tree in the real tools' wording."""

import posixpath
from collections.abc import Iterator, Sequence
from contextlib import suppress

from aw_bridge.plugin import JSON, File, Files, IgnoreRules
from aw_bridge_plugins.domains.common.file_tools import ToolError, last_known_in, locale_sort_key, node_error, relative
from aw_bridge_plugins.domains.common.patterns import Glob, PatternError, Regex
from aw_bridge_plugins.domains.swe.contents import MAX_CHARS, MAX_LINES

_MAX_ENTRIES = 100


def list_directory(args: JSON, files: Files) -> str:
    if not (path := args["path"]).startswith("/"):
        raise ToolError(f"Path must be absolute: {path}")
    if not files.exists(path):
        raise ToolError(f"Error listing directory: {node_error('ENOENT', 'stat', path)}")
    if not files.stat(path).is_folder:
        raise ToolError(f"Error: Path is not a directory: {path}")
    if not (children := files.children(path)):
        return f"Directory {path} is empty."
    rules = _rules_in(files.resolve(path), files)
    kept = [file for file in children if not _is_ignored(file, rules)]
    unwanted = [Glob(pattern) for pattern in args.get("ignore", [])]
    listed = [file for file in kept if not any(glob.matches(file.name) for glob in unwanted)]
    listed.sort(key=lambda file: (not file.is_folder, locale_sort_key(file.name)))
    names = _truncate([f"[DIR] {file.name}" if file.is_folder else file.name for file in listed], _MAX_ENTRIES, "item")
    ignored = f"\n\n({len(children) - len(kept)} git-ignored)" if len(kept) < len(children) else ""
    return f"Listed {len(listed)} item(s) in {path}:\n---\n{names}{ignored}"


def glob(args: JSON, files: Files) -> str:
    pattern, top = args["pattern"], _search_root(args, files)
    if not pattern.strip():
        raise ToolError("The 'pattern' parameter cannot be empty.")
    if not top.is_folder:
        raise ToolError(f"Path is not a directory: {top.path}")
    # Only the folder that the pattern starts with has to be known.
    *folders, _ = parts = pattern.split("/")
    fixed = next((i for i, name in enumerate(folders) if set(name) & set("*?[]{}()!\\")), len(folders))
    start = files.resolve("/".join([*parts[:fixed], ""]), top.path)
    if not (files.exists(start) and files.stat(start).is_folder):
        start, fixed = top.path, 0
    wanted = Glob("/".join(parts[fixed:]), ignore_case=True)
    depth = None if "**" in pattern or "{" in pattern else len(parts) - fixed
    found = [file for file in _files_below(start, files, depth) if wanted.matches(relative(file, start))]
    where = f"within {top.path}" if args.get("path") else "in the workspace directory"
    if not found:
        return f'No files found matching pattern "{pattern}" {where}'
    found.sort(key=lambda file: (-file.step, locale_sort_key(file.path)))
    heading = f'Found {len(found)} file(s) matching "{pattern}" {where}, sorted by modification time (newest first):'
    return f"{heading}\n---\n{_truncate([file.path for file in found], _MAX_ENTRIES, 'file')}"


def grep_search(args: JSON, files: Files) -> str:
    pattern, only = args["pattern"], args.get("glob")
    try:
        regex = Regex(f"(?im){pattern}")
    except PatternError as error:
        reason = str(error).replace("(?im)", "")
        raise ToolError(f"Invalid regular expression pattern: {pattern}. Error: {reason}") from None
    top = _search_root(args, files)
    searched = list(_files_below(top.path, files)) if top.is_folder else [top]
    if only and top.is_folder:
        wanted = Glob(only.removeprefix("/"))
        searched = [file for file in searched if wanted.matches(relative(file, top.path) if "/" in only else file.name)]
    lines = [
        f"{file.path}:{number}:{line.removesuffix(chr(13))}"
        for file in searched
        if file.binary_size is None or not file.is_current
        for number, line in regex.lines(files.read(file.path))
    ]
    where = f'in path "{args["path"]}"' if args.get("path") else "in the workspace directory"
    about = f'for pattern "{pattern}" {where}' + (f' (filter: "{only}")' if only else "")
    if not lines:
        return f"No matches found {about}."
    limit = min(max(int(args.get("limit", MAX_LINES)), 1), MAX_LINES)
    if len(shown := "\n".join(lines[:limit])) > MAX_CHARS:
        *whole, last = shown[:MAX_CHARS].split("\n")
        limit = len(whole) + 1
        lines[:limit] = [*whole, f"{last}..."]
    noun = "match" if len(lines) == 1 else "matches"
    return f"Found {len(lines)} {noun} {about}:\n---\n{_truncate(lines, limit, 'line')}"


def _search_root(args: JSON, files: Files) -> File:
    if not files.exists(path := files.resolve(args.get("path") or ".")):
        raise ToolError(f"Path does not exist: {path}")
    return files.stat(path)


def _truncate(lines: Sequence[str], limit: int, unit: str) -> str:
    if (left := len(lines) - limit) <= 0:
        return "\n".join(lines)
    return "\n".join([*lines[:limit], "---", f"[{left} {unit}{'s' if left > 1 else ''} truncated] ..."])


def _files_below(top: str, files: Files, depth: int | None = None, above: IgnoreRules | None = None) -> Iterator[File]:
    rules = _rules_in(top, files) if above is None else _add_gitignore(above, top, files)
    for file in files.children(top):
        if _is_ignored(file, rules):
            continue
        if not file.is_folder:
            yield file
        elif depth != 1:
            yield from _files_below(file.path, files, depth and depth - 1, rules)


def _rules_in(folder: str, files: Files) -> IgnoreRules:
    above = IgnoreRules() if folder == "/" else _rules_in(posixpath.dirname(folder), files)
    return _add_gitignore(above, folder, files)


def _add_gitignore(rules: IgnoreRules, folder: str, files: Files) -> IgnoreRules:
    if files.last_known(path := posixpath.join(folder, ".gitignore")):
        with suppress(OSError):
            return rules.extended(folder, files.read(path))
    return rules


def _is_ignored(file: File, rules: IgnoreRules) -> bool:
    return file.name == ".git" or rules.ignores(file.path, file.is_folder)


def ignored_in(folder: str, files: Files) -> list[File]:
    """Return the last known children of a folder that git ignores."""
    folder, rules = files.resolve(folder), IgnoreRules()
    for level in range(folder.count("/"), -1, -1):
        above = folder.rsplit("/", level)[0] or "/"
        if (file := files.last_known(f"{above}/.gitignore")) and file.text:
            rules = rules.extended(above, file.text)
    return [file for file in last_known_in(files, folder) if _is_ignored(file, rules)]
