import json
import threading
from pathlib import Path

import pytest

from tests.support.history import TRANSPORTS, check_history
from tests.support.processes import AW_BRIDGE, listening, run
from tests.support.worlds import ORDER, tagged, write_json

pytestmark = pytest.mark.interop
CLIENT = Path(__file__).with_name("client.mjs")
SCENARIOS = ["server-initialize", "ping", "tools-list", "server-sse-multiple-streams", "dns-rebinding-protection"]


@pytest.mark.parametrize("transport", TRANSPORTS)
@pytest.mark.parametrize("major", ["1", "2"])
def test_history_survives_and_runs_do_not_mix(cli, model_server, node, major, transport):
    check_history(cli, model_server, transport, node, CLIENT, major)


@pytest.mark.parametrize("major", ["1", "2"])
def test_progress_keeps_the_client_waiting_for_a_valid_result(model_server, world_file, node, major):
    def slowly(body):
        threading.Event().wait(9)
        return tagged(ORDER)

    model_server.script = [slowly]
    with listening(*AW_BRIDGE, "serve", world_file, "--http", "--port", 0, *model_server.flags) as server:
        config = write_json("c.json", {"mcpServers": {"shop": {"url": f"{server.url}/e/slow/shop/mcp"}}})
        done = run(node, CLIENT, major, config, json.dumps([["shop", "get_order", {"id": "B7"}]]), 6000)
    assert [json.loads(text) for text in json.loads(done.stdout)] == [ORDER]


def test_conformance(model_server, world_file, npm_program):
    with listening(*AW_BRIDGE, "serve", world_file, "--http", "--port", 0, *model_server.flags) as server:
        url = f"{server.url}/e/current/shop/mcp"
        for scenario in SCENARIOS:
            done = run(*npm_program("conformance"), "server", "--url", url, "--scenario", scenario)
            assert "0 failed, 0 warnings" in done.stdout, scenario
            assert "Passed: 0/" not in done.stdout, scenario
