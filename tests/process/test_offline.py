"""Ray and litellm reach no host that the user did not name. A guard in each process refuses and notes any attempt."""

import json
import os
import sys
import tempfile

import pytest

from tests.support.agents import plain, refund_world
from tests.support.processes import PROGRAMS, run


@pytest.fixture
def guarded(tmp_path):
    """Runs a program with none of the libraries' settings. Returns its output and the guard's lines."""

    def guarded(program, *arguments):
        log, settings = tmp_path / "guard.log", ("RAY_", "LITELLM_")
        env = {k: v for k, v in os.environ.items() if not k.startswith(settings) and not k.lower().endswith("_proxy")}
        path = os.pathsep.join(filter(None, [str(PROGRAMS / "guard"), env.get("PYTHONPATH")]))
        with tempfile.TemporaryDirectory(prefix="ray") as home:  # short, for the names of sockets
            env |= {"PYTHONPATH": path, "GUARD_LOG": str(log), "HOME": home, "RAY_TMPDIR": home}
            env |= {"RAY_worker_niceness": "0"}  # other tests run beside this one
            done = run(sys.executable, "-c", GUARDED + program, *arguments, env=env, check=False)
        lines = log.read_text().splitlines()
        assert sorted({line for line in lines if line.startswith("refused")}) == []
        assert done.returncode == 0, done.stderr
        return done.stdout, lines

    return guarded


GUARDED = "import sys\nfrom sitecustomize import refuse\n"
WITH_RAY = """\
import aw_bridge.runner.ray
from ray._private import services
from aw_bridge.cli import main

# To learn the machine's network address, this opens a socket in C++, where the guard would not see it.
services.node_ip_address_from_perspective = lambda address=None: refuse("a socket for the network address")
main()
"""


def test_a_ray_that_is_started_for_the_run_stays_on_loopback(guarded, model_server):
    refund_world()
    agent = plain("call('refund_order'); print(99)")
    printed, lines = guarded(WITH_RAY, "run", "world.yaml", "--ray", "--json", *model_server.flags, *agent)
    assert json.loads(printed)["passed"] == 1
    for process in ("log_monitor.py", "default_worker.py", "plain.py"):
        assert any(process in line for line in lines), f"{process} was not guarded"


WITH_LITELLM = """\
import asyncio, contextlib, aw_bridge
from aw_bridge.models.litellm import listed_prices

async def main(url, *names):
    for name in names:
        async with aw_bridge.open_world("world.yaml", model=f"litellm:{name}", base_url=url) as world:
            with contextlib.suppress(aw_bridge.BridgeError):  # the server speaks only OpenAI's API
                await (await world.start()).call("shop", "refund_order", {"id": "B7"})

asyncio.run(main(*sys.argv[1:]))
assert listed_prices()
# Some providers count tokens themselves. The download for that may be native code, so it is not tried.
assert sys.modules["litellm"].disable_hf_tokenizer_download
"""


def test_litellm_downloads_nothing(guarded, model_server, monkeypatch):
    monkeypatch.setenv("AW_BRIDGE_API_KEY", "KEY-1234")
    refund_world()
    names = ["openai/gpt-4o", "hosted_vllm/meta/llama-3", "huggingface/meta/llama-3", "anthropic/claude-sonnet-4-5"]
    guarded(WITH_LITELLM, model_server.url, *names)
    assert len(model_server.requests) == 3
