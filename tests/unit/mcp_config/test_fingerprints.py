"""Fingerprints: the same server stays the same, another stays another, and no secret gets in."""

import shlex
from pathlib import Path

import pytest

from aw_bridge.mcp_config.entries import Launch
from aw_bridge.mcp_config.fingerprints import describe_launch, fingerprints, label, match_score


def launch(text, cwd="."):
    is_url = text.startswith("http")
    return Launch(
        "http" if is_url else "stdio", False, [] if is_url else shlex.split(text), text * is_url, {}, {}, cwd, None
    )


def test_digests_never_change_since_worlds_keep_them():
    assert fingerprints(launch("npx -y @acme/shop-mcp --token abc --read-only")) == ["shop-mcp@e73e554b"]
    assert fingerprints(launch("/usr/bin/python3.12 tools/shop.py --db=data/a.db"))[-1] == "shop@179b0f70"
    assert fingerprints(launch("https://user:pw@API.example.com/v1/mcp/?key=abc")) == ["example@fcc16b6a"]


@pytest.mark.parametrize(
    "text",
    [
        "server --api-key SECRET",
        "server --password=SECRET --db postgres://me:SECRET@db/shop",
        "docker run -e GITHUB_TOKEN=SECRET ghcr.io/github/github-mcp-server",
        "npx mcp-remote https://x.example/mcp?k=SECRET --header 'Authorization: Bearer SECRET'",
        "server 'Server=db;Password=SECRET;'",
        "server --db postgres://me:a/b#SECRET@db/shop",
        "uvx shop ghp_16C7e42F292c6912SECRET",
        "https://me:SECRET@x.example/s/4f9c2b7d1e8a6c3f0SECRET/mcp?token=SECRET",
    ],
)
def test_a_secret_is_no_part_of_a_fingerprint(text):
    assert fingerprints(launch(text)) == fingerprints(launch(text.replace("SECRET", "rotated")))
    assert "SECRET" not in describe_launch(launch(text))


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        ("python server.py", "/opt/venv/bin/python3.13 ./tools/../server.py", True),
        ("http://localhost:8000/mcp/", "http://127.0.0.1:8000/mcp", True),
        ("python math/server.py", "python weather/server.py", False),
        ("python server.py shop", "python server.py bank", False),
        ("python --no-auth shop.py", "python --no-auth bank.py", False),
        ("server --keyspace staging", "server --keyspace production", False),
        ("npx @acme/keycloak-mcp", "npx @acme/passport-mcp", False),
        ("http://localhost:8000/mcp", "http://localhost:8001/mcp", False),
        ("https://x.example/shop/mcp", "https://x.example/bank/mcp", False),
    ],
)
def test_which_launches_are_one_server(one, other, same):
    assert bool(match_score(launch(other), fingerprints(launch(one)))) == same


def test_a_fingerprint_holds_from_another_folder_and_in_another_copy(tmp_path, monkeypatch):
    stored = fingerprints(launch("python server.py"))
    Path("copy").mkdir()
    monkeypatch.chdir("copy")
    assert match_score(launch("python server.py"), stored)
    assert match_score(launch("python server.py", cwd=tmp_path), stored)


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("npx -y @modelcontextprotocol/server-filesystem@latest /data", "server-filesystem"),
        ("uv run --with httpx weather/server.py", "weather"),
        ("python -m mcp_server_time", "mcp_server_time"),
        ("docker run -i --rm -e TOKEN ghcr.io/github/github-mcp-server:1", "github-mcp-server"),
        ("/usr/bin/shop hunter2", "shop"),
        ("https://mcp.linear.app/sse", "linear"),
        ("http://localhost:8000/mcp", "port-8000"),
    ],
)
def test_labels(text, name):
    assert label(launch(text)) == name
