"""Our clone of the filesystem server against the real one, on seeded random sequences of operations."""

import os
import random
import re
from pathlib import Path

import pytest
from mcp import Client, StdioServerParameters

import aw_bridge
from aw_bridge.testing import ScriptedModel
from tests.support.playing import playing
from tests.support.worlds import write_json

pytestmark = [pytest.mark.interop, pytest.mark.anyio]

NAMES = ["a", "b", "a", "b", "a.txt", "B.md", "c d.py", ".hid", "_x.png", "e\u0301.txt", "\xe9.txt", "10", "Z"]
LINES = ["one", "two", "two", "  two", "\tthree ", "", "", "```", "$& $1", "é 🙂", "x" * 700]
GLOBS = [
    "*",
    "**",
    "**/*",
    "*.txt",
    "**/*.{md,py}",
    "a",
    "a/**",
    "**/a/*",
    "?",
    "[a-b]*",
    "[!a]*",
    "!a",
    "**/.*",
    "**/@(a|Z)",
]
GLOBS += ["{a,b/*}", "*/", "", "./a", "**/{9..11}", "c d.*", "[", "+(a|b)/*"]


class Operations:
    def __init__(self, seed, root):
        self.random, self.root = random.Random(seed), root

    def path(self, kind=None):
        pick = self.random
        there = [path for path in sorted(self.root.rglob("*")) if kind is None or kind(path)]
        if pick.random() < 0.05:
            return pick.choice(["../outside", "/etc/passwd", f"{self.root}x", "C:\\a", ".", "", "a/..", "n" * 300])
        if there and pick.random() < (0.8 if kind else 0.25):
            path = pick.choice(there)
        else:
            folders = [self.root, *(path for path in there if path.is_dir() or pick.random() < 0.1)]
            path = pick.choice(folders).joinpath(*pick.choices(NAMES, k=pick.choice([1, 1, 1, 2])))
        return pick.choice([str(path)] * 3 + [str(path.relative_to(self.root)), f"{path}/", f"{path}/../{path.name}"])

    def text(self, most=16):
        pick = self.random
        return pick.choice(["\n"] * 4 + ["\r\n"]).join(pick.choices(LINES, k=pick.randint(0, most))) + pick.choice(
            ["", "\n"]
        )

    def edit(self, path):
        file = self.root / path
        lines = file.read_text().split("\n") if os.path.isfile(file) and file.is_relative_to(self.root) else LINES  # noqa: PTH113
        start = self.random.randrange(len(lines))
        old = lines[start : start + self.random.randint(1, 4)]
        old = self.random.choice([old, old, [f"   {line.strip()}" for line in old], ["absent"]])
        return {"oldText": "\n".join(old), "newText": self.text(4)}

    def next(self):
        pick = self.random
        file, folder = self.path(Path.is_file), pick.choice([self.path(Path.is_dir), str(self.root)])
        excluded = pick.choice([{}, {"excludePatterns": pick.choices(GLOBS, k=pick.randint(1, 2))}])
        part = {key: pick.choice([0, 1, 2, 5, 99]) for key in ("head", "tail") if pick.random() < 0.3}
        edits = [self.edit(file) for _ in range(pick.randint(1, 2))]
        return pick.choice(
            [
                *[("write_file", {"path": self.path(), "content": self.text()})] * 3,
                *[("edit_file", {"path": file, "edits": edits, "dryRun": pick.random() < 0.2})] * 3,
                *[("create_directory", {"path": self.path()})] * 2,
                ("move_file", {"source": pick.choice([file, self.path(Path.is_dir)]), "destination": self.path()}),
                (pick.choice(["read_text_file", "read_file"]), {"path": file, **part}),
                ("read_media_file", {"path": file}),
                ("read_multiple_files", {"paths": [file, self.path()]}),
                ("list_directory", {"path": folder}),
                ("list_directory_with_sizes", {"path": folder, "sortBy": pick.choice(["name", "size"])}),
                ("directory_tree", {"path": folder, **excluded}),
                *[("search_files", {"path": folder, "pattern": pick.choice(GLOBS), **excluded})] * 2,
                ("get_file_info", {"path": pick.choice([file, folder])}),
                ("list_allowed_directories", {}),
            ]
        )


def comparable(result, tool, arguments):
    """Without times, the size of a folder on disk, and the random name of a temporary file."""
    text = repr([result["isError"], result["content"], result.get("structuredContent")])
    text = re.sub(r"\.[0-9a-f]{32}\.tmp", ".tmp", text)
    if tool == "get_file_info":
        text = re.sub(r"\w{3} \w{3} \d\d \d{4} [\d:]{8} GMT[+-]\d{4} \([^)]*\)", "TIME", text)
        text = re.sub(r"size: \d+", "size", text) if "isDirectory: true" in text else text
    if arguments.get("sortBy") == "size" and "[DIR]" in text:
        return sorted(result["content"][0]["text"].split("\n"))
    return text


@pytest.fixture
def server(cli, npm_program):
    root = Path("root").resolve()
    root.mkdir()
    node, script = npm_program("mcp-server-filesystem")
    write_json("mcp.json", {"mcpServers": {"files": {"command": node, "args": [script, str(root)]}}})
    cli("clone", "mcp.json", "-o", "world.yaml")
    before = os.umask(0o022)
    yield root, StdioServerParameters(command=node, args=[script, str(root)])
    os.umask(before)


@pytest.mark.parametrize("seed", range(int(os.environ.get("FILESYSTEM_SEEDS", "6"))))
async def test_every_step_agrees_with_the_real_server(server, seed):
    root, parameters = server
    operations, successes = Operations(seed, root), 0
    async with Client(parameters) as real, aw_bridge.open_world("world.yaml", model=ScriptedModel()) as world:
        episode = await world.start()
        for number in range(250):
            tool, arguments = operations.next()
            step = await episode.call("files", tool, arguments)
            truth = (await real.call_tool(tool, arguments)).model_dump(by_alias=True, exclude_none=True, mode="json")
            assert step.source == "state", (number, tool, arguments, step.text)
            assert comparable(step.result, tool, arguments) == comparable(truth, tool, arguments), (
                number,
                tool,
                arguments,
            )
            successes += not step.is_error
    assert 100 < successes < 240


@pytest.fixture
def two_clones(cli, server):
    root, _ = server
    (root / "notes.txt").write_text("the real notes")
    assert "--force --snapshot" in cli("clone", "mcp.json", "-o", "invented.yaml").err
    cli("clone", "mcp.json", "-o", "copied.yaml", "--snapshot")


async def test_a_clone_holds_the_real_files_only_with_a_snapshot(two_clones):
    async with playing("invented.yaml") as files:
        await files.predicted("other notes", "read_text_file", path="notes.txt")
    async with playing("copied.yaml") as files:
        assert (await files.exact("read_text_file", path="notes.txt")).text == "the real notes"
