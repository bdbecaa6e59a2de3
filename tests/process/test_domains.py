"""Every domain from the outside: served by name to its example agent, and put through `check_domain`."""

import itertools
import sys

import pytest

from aw_bridge.plugin import Domain, text_result
from aw_bridge.testing import check_domain
from tests.support.processes import AW_BRIDGE, ROOT, run
from tests.support.worlds import tagged

HIT = "[1] https://n.example/\nTitle: T\nSnippet: Norvik Lines has a ferry.\nDate: 2025-01-01"
AGENTS = {
    "mcp": (
        ['{"id": "A104", "customer": "c", "item": "i", "total": 7, "status": "delivered"}', "done", "sent"],
        "Refunded 7.00.",
    ),
    "terminal": (["failed", "TARGET=/var/bakups", "backups log", "", "TARGET=/var/backups", "written"], "written"),
    "swe": (
        ["1990\nExit Code: 0", "def discounted(cents, percent):\n    return cents - percent", "ok\nExit Code: 0"],
        "I fixed discounted. The tests pass.",
    ),
    "search": ([HIT, HIT, "It serves Skerra and carries 7."], "The ferry of Norvik Lines carries 7 passengers."),
    "web": (
        ["- paragraph [ref=e1]: Big Red costs 2.00 EUR", "- paragraph [ref=e1]: 3.00 EUR"],
        "Big Red is the cheapest, at 2.00 EUR. Delivery is 3.00 EUR.",
    ),
    "android": (['[0] | text="Parcel"', '[0] | text="The code is 77"', "[0] | Home"], "The code is 77."),
    "os": (['text\tT\t"Total: 7.00 EUR"\t\t\t(0, 0)\t(9, 9)'] * 2, "The total is 7.00 EUR."),
}


@pytest.mark.parametrize("domain", AGENTS)
def test_the_example_agent_runs_against_the_starter_world(model_server, domain):
    replies, answer = AGENTS[domain]
    model_server.script = [tagged(reply) for reply in replies]
    agent = ROOT / "examples" / "domains" / f"{domain}_agent.py"
    assert run(sys.executable, agent, *AW_BRIDGE, "serve", domain, *model_server.flags).stdout == f"{answer}\n"
    assert len(model_server.requests) == len(replies)


def test_the_domains_are_listed_and_a_starter_can_be_copied(cli, tmp_path):
    listed = cli.json("domains")
    assert {row["name"] for row in listed} == set(AGENTS)
    assert all(len(row["tasks"]) >= 2 for row in listed)
    (tmp_path / "mine.yaml").write_text(cli("domains", "os").out)
    check_domain("os", "mine.yaml")
    assert "terminal" in cli.error("serve", "termnal")


@pytest.mark.parametrize(
    ("domain", "server"),
    [
        *((domain, None) for domain in AGENTS),
        ("mcp", {"options": {"filesystem": True}, "roots": ["/app"], "empty": True}),
        ("web", {"domain": "web", "options": {"actions": "browsergym"}, "screen": "[1] link 'A'"}),
    ],
)
def test_the_built_in_domains_pass_their_own_check(domain, server):
    assert check_domain(domain, server and {"servers": {"s": server}}) is None


COUNTER = itertools.count()
TOOL = {"name": "t", "inputSchema": {"type": "object", "properties": {"x": {"type": "string"}}, "required": ["x"]}}


@pytest.mark.parametrize(
    ("members", "problem"),
    [
        ({"role": None}, "has no `role`"),
        ({"action": lambda self, scope, call: f"```\n{call.arguments['x']}\n```"}, "one fenced block"),
        (
            {"answer": lambda self, call, known: text_result(call.arguments["x"][0])},
            't {"x": ""}: it raised IndexError',
        ),
        ({"answer": lambda self, call, known: text_result(str(next(COUNTER)))}, "other results in a second episode"),
        ({"read": lambda self, call, observation, known: {"text": observation}}, "must return a result"),
        ({"error": lambda self, message, server: text_result(message)}, "`error` must return"),
        ({"reply_schema": lambda self, call, known: {"type": "thing"}}, "it raised ValueError"),
    ],
)
def test_check_domain_names_what_is_wrong(members, problem):
    domain = type("Mine", (Domain,), {"name": "mine", "role": "You are mine."} | members)()
    with pytest.raises(AssertionError) as failure:
        check_domain(domain, {"servers": {"s": {"domain": "mine", "tools": [TOOL]}}})
    assert problem in str(failure.value)
