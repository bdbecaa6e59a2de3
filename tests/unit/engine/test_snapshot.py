"""Seeding the file tree from a real folder."""

import os
from pathlib import Path

import pytest

import aw_bridge
from tests.support.playing import playing
from tests.support.worlds import write_json

pytestmark = pytest.mark.anyio


def world(files, folder="repo"):
    for name, content in files.items():
        path = Path("repo", name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    servers = {"files": {"roots": ["/app"], "options": {"filesystem": True}}}
    return write_json("world.json", {"servers": servers, "state": {"folders": {"/app": folder}}})


async def names(files):
    return (await files.exact("search_files", path="/app", pattern="**")).text.replace("/app/", "").split("\n")


async def test_ignored_files_secrets_and_links_are_left_out(caplog):
    kept = {".env.example": "KEY=", ".gitignore": "*.log\n!keep.log\nbuild/\n", "keep.log": "", "main.py": "a\r\nb"}
    ignored = {"debug.log": "", "build/out": "", ".git/config": "", "node_modules/x/index.js": ""}
    secret = {".env": "A=1", "id_rsa": "", "settings.py": f"API_KEY = 'sk-{'a1' * 20}'", "credentials.json": "{}"}
    path = world(kept | ignored | secret)
    Path("outside").write_text("private")
    Path("repo/link").symlink_to(Path("outside").absolute())
    async with playing(path) as files:
        assert await names(files) == sorted(kept)
        assert (await files.exact("read_text_file", path="main.py")).text == "a\r\nb"
    assert all(f"/app/{name}" in caplog.text for name in secret)
    assert b"a1a1a1" not in b"".join(
        file.read_bytes() for file in Path(".aw-bridge").glob("episodes.db*") if file.is_file()
    )


async def test_large_and_binary_files_are_listed_and_not_copied():
    path = world({"big.txt": "x" * 11, "logo.png": b"\x89PNG\0\0"}, {"path": "repo", "max_file_bytes": 10})
    async with playing(path) as files:
        assert await names(files) == ["big.txt", "logo.png"]
        assert (await files.exact("get_file_info", path="logo.png")).text.startswith("size: 6\n")
        await files.predicted("invented", "read_text_file", path="big.txt")


async def test_a_name_that_is_not_utf_8_is_copied_too():
    async with playing(world({os.fsdecode(b"n\xff"): "", ".gitignore": "*.log"})) as files:
        assert await names(files) == [".gitignore", "n\ufffd"]


async def test_an_episode_keeps_the_folder_as_it_was():
    path = world({"a.txt": "then"})
    async with playing(path) as files:
        Path("repo/a.txt").write_text("now")
        async with aw_bridge.open_world(path, model=files.model) as later:
            episodes = [await later.resume(files.episode.id), await later.start()]
            steps = [await episode.call("files", "read_text_file", {"path": "a.txt"}) for episode in episodes]
    assert [step.text for step in steps] == ["then", "now"]


async def test_the_world_itself_is_not_shown_to_the_agent():
    async with playing(world({"a.txt": ""}, ".")) as files:
        assert await names(files) == ["repo", "repo/a.txt"]


@pytest.mark.parametrize(
    ("folder", "message"),
    [
        ({"path": "repo", "max_files": 1}, "more than 1 files.*raise `max_files`"),
        ({"path": "repo", "max_bytes": 5}, "more than 5 bytes of text.*raise `max_bytes`"),
        ("rep", "there is no folder"),
    ],
)
def test_a_folder_that_is_too_large_or_missing_is_refused(folder, message):
    with pytest.raises(aw_bridge.InputError, match=message):
        aw_bridge.open_world(world({"a": "1234", "b": "5678"}, folder))
