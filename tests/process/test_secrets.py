"""An agent's keys and passwords reach neither the store, nor a file that we write, nor the world model."""

import json
import os
import shlex
import sys
from pathlib import Path

import pytest

import aw_bridge
from aw_bridge.testing import ScriptedModel
from aw_bridge.util.secrets.commands import masked_command
from tests.support.agents import TASK, plain, refund_world, stored_bytes
from tests.support.processes import AW_BRIDGE, run
from tests.support.recording import saved
from tests.support.worlds import shop

SECRETS = {"from_env": "k3y-from/the+env", "from_dotenv": "dotenv-value-71", "local": "swordfish", "db": "hunter2-x"}
AGENT = """
settings = dict(line.split("=", 1) for name in (".env", ".env.local") for line in Path(name).read_text().split())
used = [os.environ["SHOP_API_KEY"], settings["PAY_TOKEN"], settings["ADMIN_PASSWORD"], os.environ["DATABASE_URL"]]
print(*used, "mysql://app:in-the-source@db/x", file=sys.stderr)
result = call(id=" ".join(used))
post(os.environ["OPENAI_BASE_URL"] + "/chat/completions", {"model": "gpt", "messages": [*used, result]})
print("Paid 99 with", *used, os.environ.get("MORE", ""))
"""


def test_a_key_that_the_agent_passes_on_is_masked_everywhere_and_the_episode_replays(
    cli, model_server, provider, monkeypatch
):
    monkeypatch.setenv("SHOP_API_KEY", SECRETS["from_env"])
    monkeypatch.setenv("DATABASE_URL", f"postgres://app:{SECRETS['db']}@localhost/shop")
    Path(".env").write_text(f"PAY_TOKEN={SECRETS['from_dotenv']}\n")
    Path(".env.local").write_text(f"ADMIN_PASSWORD={SECRETS['local']}\n")
    refund_world()
    flags = [*model_server.flags, "--policy-url", provider.url, "--answer", "stdout", "--html", "report.html"]
    [episode] = cli.json("run", "world.yaml", *flags, *plain(AGENT))["episodes"]
    cli("export", "--format", "chat", "-o", "chat.jsonl")
    file = saved(episode["id"])
    assert cli.json("replay", file, *plain(AGENT))["as_recorded"]
    diverged = cli("replay", file, *plain(AGENT.replace('" ".join', '"+".join')), code=3)

    written = [Path(name).read_text() for name in ("report.html", "chat.jsonl", file)]
    for text in (stored_bytes().decode(errors="replace"), json.dumps(model_server.requests), diverged.out, *written):
        assert "[redacted]" in text
        assert [secret for secret in (*SECRETS.values(), "in-the-source") if secret in text] == []
    assert SECRETS["from_env"] in json.dumps(provider.seen[0].body)  # the agent's own model is the agent's business


@pytest.mark.anyio
@pytest.mark.parametrize(
    ("name", "value", "secret"),
    [
        ("AWS_SECRET_ACCESS_KEY", "/Jalr9XUtn/K7MDENG/bPx", "/Jalr9XUtn/K7MDENG/bPx"),
        ("SMTP_PASSWORD", "monkey", "monkey"),
        ("STRIPE_KEY_LIVE", "live9Xk2mQ81z", "live9Xk2mQ81z"),
        ("API_KEYS", "first9Xk2mQ,second9Xk2mQ", "second9Xk2mQ"),
        ("DATABASE_URL", "postgres://app:ab/Cd93kfLq@db/shop", "ab/Cd93kfLq"),
        ("MYSQL_DSN", "app:Gg5512ppq@tcp(db:3306)/shop", "Gg5512ppq"),
        ("SENTRY_DSN", "https://0a1b2c3d4e5f60718293@sentry.test/1", "0a1b2c3d4e5f60718293"),
        ("SLACK_URL", "https://hooks.test/services/Xk2mQ81zXk2mQ81zXk2m", "Xk2mQ81zXk2mQ81zXk2m"),
        ("ACCOUNT", '{"user": "bot", "private_key": "MIIEvQ-81z"}', "MIIEvQ-81z"),
        ("PASSWORD_RESET_URL", "https://shop.test/reset", None),
        ("SORT_KEY", "created_at", None),
        ("SECRET_NAME", "prod/shop-1", None),
        ("TIKTOKEN_ENCODING", "cl100k_base", None),
        ("OPENAI_API_KEY", "anything", None),
        ("OWNER", "mailto:sam.jones@shop.test", None),
    ],
)
async def test_which_values_are_secrets_and_that_the_agent_gets_its_own_back(monkeypatch, name, value, secret):
    monkeypatch.setenv(name, value)
    echo = ScriptedModel(lambda request: "Sent " + request.messages[-1]["content"].split("<<")[1])
    async with aw_bridge.open_world(shop(), model=echo) as world:
        episode = await world.start()
        step = await episode.call("mail", "send", {"text": f"<<{secret or value}<<"})
        assert (step.text, episode.steps()[0].text) == (
            f"Sent {secret or value}",
            f"Sent {'[redacted]' if secret else value}",
        )


CLIENT = """
import asyncio, os, sys
from mcp import Client, StdioServerParameters

async def main():
    async with Client(StdioServerParameters(command=sys.argv[1], args=sys.argv[2:])) as client:
        await client.call_tool("refund_order", {"id": os.environ["SHOP_API_KEY"]})

asyncio.run(main())
"""


def test_a_stdio_server_masks_the_keys_that_its_client_does_not_pass_on(cli, model_server, world_file):
    serve = [*AW_BRIDGE, "serve", world_file, "--server", "shop", *model_server.flags]
    run(sys.executable, "-c", CLIENT, *serve, env=os.environ | {"SHOP_API_KEY": SECRETS["from_env"]})
    [episode] = cli.json("episodes", "list")
    assert cli.json("episodes", "show", episode["id"])["steps"][0]["arguments"] == {"id": "[redacted]"}


@pytest.mark.anyio
async def test_the_agent_still_reads_back_what_it_wrote(monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", key := SECRETS["from_env"])
    async with aw_bridge.open_world("swe", model=ScriptedModel()) as world:
        episode = await world.start()
        [server] = world.tools
        await episode.call(server, "write_file", {"file_path": "/tmp/key", "content": key})
        assert key in (await episode.call(server, "read_file", {"file_path": "/tmp/key"})).text
    assert key.encode() not in stored_bytes()


@pytest.mark.anyio
async def test_a_test_token_that_the_world_itself_holds_is_no_secret(monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", "test-token-1")
    checks = [{"kind": "called", "arguments": {"id": "test-token-1"}}]
    async with aw_bridge.open_world(shop(tasks=[TASK | {"checks": checks}]), model=ScriptedModel("Done.")) as world:
        episode = await world.start(task="refund")
        await episode.call("shop", "refund_order", {"id": "test-token-1"})
        assert (await (await episode.fork(1)).finish()).passed


def test_a_command_that_is_printed_for_pasting_holds_no_key(monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", SECRETS["from_env"])
    plain_words = ["python", "my agent.py", "--key", "B7", "--max-tokens", "50", "--ask-password", "--", "{task}"]
    assert shlex.split(masked_command(plain_words)) == plain_words
    words = ["-k", SECRETS["from_env"], "--password", "swordfish", "--db=mysql://app:hunter2@db/x"]
    assert masked_command(words) == "-k '[redacted]' --password '[redacted]' '--db=mysql://app:[redacted]@db/x'"
