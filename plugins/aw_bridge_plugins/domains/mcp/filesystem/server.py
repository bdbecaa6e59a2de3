"""The filesystem server's tools, answered from the file tree in the real server's wording."""

import base64
import errno
import json
import posixpath
import re
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from urllib.parse import quote

from aw_bridge.plugin import JSON, Call, File, Known, UnknownError, is_within
from aw_bridge_plugins.domains.common.file_tools import (
    ToolError,
    exists_if_known,
    locale_sort_key,
    node_error,
    relative,
    result_of,
    walk,
)
from aw_bridge_plugins.domains.common.file_updates import exact_or_cached, may_be_removed
from aw_bridge_plugins.domains.common.patterns import Glob, PatternError
from aw_bridge_plugins.domains.mcp.filesystem import edits

NO_MATCHES = "No matches found"
_FOLDER_BYTES = 4096
_MAX_CHARS = 10_000_000
_MEDIA = {
    **{f".{name}": f"image/{name}" for name in ("png", "jpeg", "gif", "webp", "bmp")},
    **{f".{name}": f"audio/{name}" for name in ("wav", "ogg", "flac")},
    ".jpg": "image/jpeg",
    ".svg": "image/svg+xml",
    ".mp3": "audio/mpeg",
}


@contextmanager
def _node_errors(operation: str, *paths: str) -> Iterator[None]:
    """Turn an OSError into a ToolError with Node's message."""
    try:
        yield
    except IsADirectoryError:
        raise ToolError(node_error("EISDIR", "read")) from None
    except OSError as error:
        raise ToolError(node_error(errno.errorcode[error.errno or 0], operation, *paths)) from None


class Filesystem:
    """The filesystem server. `run` calls the method that has a tool's name, with that tool's arguments."""

    def __init__(self, known: Known) -> None:
        self._known = known
        self._files = known.files
        self._roots = known.server.roots

    def run(self, call: Call) -> str | JSON:
        """Run a tool. Raises ToolError if the tool fails, and UnknownError if the tree does not settle the result."""
        try:
            answer: str | JSON = getattr(self, call.tool.name)(call.arguments)
        except PatternError as error:
            raise ToolError(error) from None
        return answer

    def result(self, call: Call) -> JSON:
        """Return a call's MCP result, from the tree or from the model's earlier answer to the same call."""
        return exact_or_cached(call, self._known, lambda: result_of(lambda: self.run(call)))

    def locate(self, requested: str) -> str:
        """Resolve a path in the tree. Raises ToolError if the real server would refuse it."""
        if re.match(r"[A-Za-z]:(?:[\\/]|\Z)", requested) and self._roots:
            raise ToolError(f"Access denied - Windows-style path received on a POSIX host: {requested}")
        if requested == "~" or requested.startswith("~/"):
            home = re.match(r"/(?:home|Users)/[^/]+", self._files.cwd)
            requested = (home[0] if home else "/root") + requested[1:]
        choices = [self._files.resolve(requested, root) for root in self._roots or [self._files.cwd]]
        allowed = [path for path in choices if any(is_within(path, root) for root in self._roots or ["/"])]
        if not allowed or "\0" in requested:
            raise ToolError(
                f"Access denied - path outside allowed directories: {choices[0]} not in {', '.join(self._roots)}"
            )
        path = allowed[0] if allowed[0].isascii() else self._match_accents(allowed[0])
        with _node_errors("realpath", path), suppress(FileNotFoundError, UnknownError):
            self._files.stat(path)
        return path

    def _match_accents(self, path: str) -> str:
        """Return the path as the tree spells it, since an accent may be written as one character or as two."""
        found = "/"
        for name in path.split("/")[1:]:
            names = []
            # After a respelt name, the real server lists folders itself, and its errors say so.
            ignored = (FileNotFoundError, UnknownError) if not is_within(path, found) else (OSError, UnknownError)
            with _node_errors("scandir", found), suppress(*ignored):
                names = [file.name for file in self._files.children(found)]
            normal = unicodedata.normalize("NFC", name)
            same = [other for other in names if unicodedata.normalize("NFC", other) == normal]
            found = posixpath.join(found, same[0] if same and name not in same else name)
        return found

    def read_text_file(self, args: JSON) -> str:
        path, head, tail = self.locate(args["path"]), args.get("head"), args.get("tail")
        if head and tail:
            raise ToolError("Cannot specify both head and tail parameters simultaneously")
        with _node_errors("stat" if tail else "open", path):
            if (head or tail or 0) < 0 and self._files.stat(path):
                return ""
            text = self._files.read(path)
        if tail:
            return "\n".join(text.replace("\r\n", "\n").split("\n")[-int(tail) :])
        return "\n".join(text.removesuffix("\n").split("\n")[: -int(-head // 1)]) if head else text

    read_file = read_text_file

    def read_media_file(self, args: JSON) -> JSON:
        path = self.locate(args["path"])
        data = base64.b64encode(self.read_text_file({"path": path}).encode()).decode()
        if media := _MEDIA.get(posixpath.splitext(path)[1].lower()):
            block: JSON = {"type": media.partition("/")[0], "data": data, "mimeType": media}
        else:
            uri = "file://" + quote(path, safe="/!$&'()*+,;=:@")
            block = {"type": "resource", "resource": {"uri": uri, "mimeType": "application/octet-stream", "blob": data}}
        return {"content": [block], "structuredContent": {"content": [block]}, "isError": False}

    def read_multiple_files(self, args: JSON) -> str:
        parts, size = [], 0
        for path in args["paths"]:
            try:
                parts.append(f"{path}:\n{self.read_text_file({'path': path})}\n")
            except ToolError as error:
                parts.append(f"{path}: Error - {error}")
            if (size := size + len(parts[-1])) > _MAX_CHARS:
                raise ToolError("Invalid string length")
        return "\n---\n".join(parts)

    def write_file(self, args: JSON) -> str:
        path = self.locate(args["path"])
        folder = posixpath.dirname(path)
        has_folder = exists_if_known(self._files, folder)
        if has_folder is None and may_be_removed(folder, self._known):
            raise UnknownError(folder)
        if has_folder is False:
            raise ToolError(node_error("ENOENT", "open", path))
        try:
            self._files.write(path, args["content"])
        except IsADirectoryError:
            draft = f"{path}.{path.encode().hex()[-32:]:f>32}.tmp"  # the real name is random
            raise ToolError(node_error("EISDIR", "rename", draft, path)) from None
        return f"Successfully wrote to {args['path']}"

    def edit_file(self, args: JSON) -> str:
        path = self.locate(args["path"])
        before = self.read_text_file({"path": path}).replace("\r\n", "\n")
        after = edits.apply_edits(before, args["edits"])
        if not args.get("dryRun"):
            self._files.write(path, after)
        return edits.fenced_diff(path, before.replace("\r\n", "\n"), after.replace("\r\n", "\n"))

    def create_directory(self, args: JSON) -> str:
        path = self.locate(args["path"])
        with _node_errors("mkdir", path):
            self._files.make_folder(path)
        return f"Successfully created directory {args['path']}"

    def move_file(self, args: JSON) -> str:
        source, target = self.locate(args["source"]), self.locate(args["destination"])
        if self._files.exists(target):
            raise ToolError(f"Destination already exists: {target}")
        with _node_errors("rename", source, target):
            self._files.move(source, target)
        return f"Successfully moved {args['source']} to {args['destination']}"

    def list_directory(self, args: JSON) -> str:
        return "\n".join(_labelled(file) for file in self._children(self.locate(args["path"])))

    def list_directory_with_sizes(self, args: JSON) -> str:
        files = self._children(self.locate(args["path"]))
        by_size = args.get("sortBy") == "size"
        files.sort(key=(lambda file: -_size(file)) if by_size else (lambda file: locale_sort_key(file.name)))
        lines = [
            _labelled(file) + " " * (30 - len(file.name.encode("utf-16-le")) // 2) + " " + size
            for file in files
            for size in ["" if file.is_folder else f"{_format_size(_size(file)):>10}"]
        ]
        sizes = [_size(file) for file in files if not file.is_folder]
        total = f"Total: {len(sizes)} files, {len(files) - len(sizes)} directories"
        return "\n".join([*lines, "", total, f"Combined size: {_format_size(sum(sizes))}"])

    def directory_tree(self, args: JSON) -> str:
        top = self.locate(args["path"])
        excluded = [
            Glob(form)
            for pattern in args.get("excludePatterns", [])
            for form in ([pattern] if "*" in pattern else [pattern, f"**/{pattern}", f"**/{pattern}/**"])
        ]

        def below(folder: str) -> list[JSON]:
            return [
                {"name": file.name, "type": "directory", "children": below(file.path)}
                if file.is_folder
                else {"name": file.name, "type": "file"}
                for file in self._children(folder)
                if not any(glob.matches(relative(file, top)) for glob in excluded)
            ]

        return json.dumps(below(top), indent=2, ensure_ascii=False)

    def search_files(self, args: JSON) -> str:
        top = self.locate(args["path"])
        wanted, *excluded = map(Glob, [args["pattern"], *args.get("excludePatterns", [])])
        with _node_errors("scandir", top):
            found = walk(self._files, top, lambda file: any(glob.matches(relative(file, top)) for glob in excluded))
            return "\n".join(file.path for file in found if wanted.matches(relative(file, top))) or NO_MATCHES

    def get_file_info(self, args: JSON) -> str:
        path = self.locate(args["path"])
        with _node_errors("stat", path):
            file = self._files.stat(path)
        time = f"{self._known.time_at(file.step):%a %b %d %Y %H:%M:%S} GMT+0000 (Coordinated Universal Time)"
        kinds = {"isDirectory": json.dumps(file.is_folder), "isFile": json.dumps(not file.is_folder)}
        info = {"size": _size(file), "created": time, "modified": time, "accessed": time, **kinds}
        info["permissions"] = 755 if file.is_folder else 644
        return "\n".join(f"{key}: {value}" for key, value in info.items())

    def list_allowed_directories(self, args: JSON) -> str:
        return "Allowed directories:\n" + "\n".join(self._roots or [self._files.cwd])

    def _children(self, folder: str) -> list[File]:
        with _node_errors("scandir", folder):
            return self._files.children(folder)


def _labelled(file: File) -> str:
    return f"[{'DIR' if file.is_folder else 'FILE'}] {file.name}"


def _size(file: File) -> int:
    if file.is_folder:
        return _FOLDER_BYTES
    if not file.is_current:
        raise UnknownError(file.path)
    return file.binary_size or len((file.text or "").encode())


def _format_size(size: int) -> str:
    power = min((max(size, 1).bit_length() - 1) // 10, 4)
    # Round halves up, as JavaScript does.
    return f"{(size * 200 // 1024**power + 1) // 2 / 100:.2f} {' KMGT'[power]}B" if power else f"{size} B"
