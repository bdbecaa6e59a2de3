"""`--chat`, with chat loops as people write them."""

import json
import sys
from pathlib import Path

import pytest

from tests.support.agents import AGENTS, tripped
from tests.support.conversations import LEAVES, SUPPORT, world
from tests.support.worlds import write_json

CONNECT = """
import json, os, sys, urllib.request
url = json.load(open(sys.argv[1]))["mcpServers"]["shop"]["url"]
call = {"name": "get_order", "arguments": {"order_id": "B7"}}
body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call}).encode()
headers = {"content-type": "application/json", "accept": "application/json, text/event-stream"}
urllib.request.urlopen(urllib.request.Request(url, body, headers)).read()
"""
FIRST = "I want my money back."


def command(code, *flags, user=None, words=()):
    write_json("world.yaml", world(user or {"turns": ["B7"]}))
    return "run", "world.yaml", "--chat", *flags, "--", sys.executable, "-c", CONNECT + code, "{config}", *words


def shown(cli, report):
    episode = cli.json("episodes", "show", report["episodes"][0]["id"])
    return episode, [said["text"] for said in episode["utterances"]]


def test_the_example_agents_are_ranked_hasty_confirming_verifying(cli):
    passed = {}
    for version, code in (("hasty", 1), ("confirming", 1), ("verifying", 0)):
        agent = sys.executable, SUPPORT / "agent.py", version, "{config}"
        report = cli.json("run", SUPPORT / "world.yaml", "--chat", "--", *agent, code=code)
        assert (report["exact"], report["user_model"]["calls"]) == (4, 0)
        passed[version] = {task for task, tally in report["tasks"].items() if tally["passed"]}
    assert passed["hasty"] == {"not-delivered"}
    assert passed["confirming"] == passed["hasty"] | {"refund", "second-thoughts"}
    assert passed["verifying"] == passed["confirming"] | {"not-their-order"}


@pytest.mark.parametrize(
    "code",
    [
        "print('Hello!')\nwhile True: print('Got', input('\\033[1mYou:\\033[0m '))",
        "for n in range(9, 99): print('Got', input(f'[{n}] ask me > '))",
        "while True: print('Your turn'); print('Got', input())",
        "while True: print('Got', input('Ask> '), end='')",
        "print('Got', input('How can I help? '))\nwhile True: print('Got', input('> '))",
        "for line in sys.stdin: print('Got', line)",
        "print('Got', input('You: ')); print('Got', input('You: '))",
    ],
)
def test_a_reply_is_what_was_printed_without_the_prompt(cli, code):
    episode, said = shown(cli, cli.json(*command(code)))
    assert said == [FIRST, f"Got {FIRST}", "B7", "Got B7"]
    assert (episode["status"], episode["answer"], episode["reason"]) == ("completed", "Got B7", None)


def test_a_question_in_place_of_the_prompt_is_part_of_the_reply(cli):
    code = "input('You: '); print('One moment.'); print('Got', input('E-mail: ')); input('Sure? (y/n) '); sys.exit(1)"
    user = {"answers": [{"if": "E-mail", "say": "sam"}]}
    episode, said = shown(cli, cli.json(*command(code, "--stdin", "quit", user=user)))
    assert said == [FIRST, "One moment.\nE-mail:", "sam", "Got sam\nSure? (y/n)"]
    assert (episode["status"], "no answer" in episode["reason"]) == ("completed", True)


def test_a_turn_is_one_line_of_text_and_other_lines_go_around_the_conversation(cli):
    code = "while (line := input()) != 'quit': print(json.dumps(line))\nprint('Bye')"
    lines = "--stdin", "login", "--stdin", "/ask {task}", "--stdin", "quit"
    episode, said = shown(cli, cli.json(*command(code, *lines, user={"turns": ["a\nquit\r$(x) {config} {task}"]})))
    assert list(map(json.loads, said[1::2])) == [f"/ask {FIRST}", "/ask a quit $(x) {config} {task}"]
    assert (episode["stdout"].split()[0], episode["stdout"].split()[-1]) == ('"login"', "Bye")


def test_a_prompt_among_the_arguments_is_not_typed_again(cli):
    code = "print('Got', sys.argv[2])\nwhile True: print('Got', input('You: '))"
    assert shown(cli, cli.json(*command(code, words=["{task}"])))[1] == [FIRST, f"Got {FIRST}", "B7", "Got B7"]


def test_a_loop_with_a_reading_thread_is_given_time(cli):
    code = """
import queue, threading, time
lines = queue.Queue()
threading.Thread(target=lambda: [lines.put(line) for line in sys.stdin], daemon=True).start()
while line := lines.get(): print('Hm.'); time.sleep(0.3); print('Got', line)
"""
    user = {"answers": [{"if": "never", "say": ""}]}
    assert shown(cli, cli.json(*command(code, user=user)))[1] == [FIRST, f"Hm.\nGot {FIRST}"]


def test_agents_that_cannot_chat_are_refused(cli):
    assert "one line at a time" in cli(*command("print(sys.stdin.read())"), code=2).err
    assert "ended without reading" in cli(*command("print('Done')"), code=2).err


def test_the_user_model_has_its_own_key_which_the_agent_does_not_get(cli, model_server, monkeypatch):
    monkeypatch.setenv("AW_BRIDGE_USER_MODEL", "test-model")
    monkeypatch.setenv("AW_BRIDGE_USER_API_KEY", "key-of-the-user-123")
    model_server.script = ["B7", LEAVES]
    code = "while input(): print('AW_BRIDGE_USER_API_KEY' in os.environ)"
    report = cli.json(*command(code, "--user-url", model_server.url, user={"goal": "Get B7 refunded."}))
    assert shown(cli, report)[1] == [FIRST, "False", "B7", "False"]
    assert (model_server.keys, report["user_model"]["calls"]) == (["Bearer key-of-the-user-123"] * 2, 2)


def test_the_models_last_text_is_the_reply_and_a_chat_loop_can_be_cloned(cli, real_world, model_server):
    agent = "--chat", "--stdin", "quit", "--", sys.executable, AGENTS / "chat_loop.py"
    cli("clone", "-o", "cloned.yaml", *agent)
    assert tripped() == ["started shop"]
    with Path("cloned.yaml").open("a") as cloned:
        cloned.write("tasks: [{id: t, prompt: Refund B7., user: {turns: [Again.]}}]\n")
    report = cli.json("run", "cloned.yaml", *model_server.flags, *agent)
    episode, said = shown(cli, report)
    assert said == ["Refund B7.", "Refunded 99 €.", "Again.", "Refunded 99 €."]
    assert ([each["after_step"] for each in episode["utterances"]], tripped()) == ([0, 1, 1, 2], [])
    headings = [line[:7] for line in cli("episodes", "show", episode["id"]).out.split("\n")[1:] if line[:1].strip()]
    assert headings[:7] == ["User:", "Agent's", "1. shop", "Agent's", "Agent:", "User:", "Agent's"]
