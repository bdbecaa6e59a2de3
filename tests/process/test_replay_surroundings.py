"""A replay breaks only when behaviour changes: not with the day, the time zone, the machine or embeddings."""

import json
import os
import shlex
import sys
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

import anyio
import pytest

import aw_bridge
from aw_bridge.evaluation.replay.clock_readings import ClockReadings
from aw_bridge.evaluation.replay.recorded_episode import RecordedEpisode
from aw_bridge_servers.gateway.side_calls import service_at
from tests.support.agents import AGENTS, plain, refund_world
from tests.support.recording import FILE, saved
from tests.support.surroundings import in_zone, replays_elsewhere

THEN = "2020-12-28T01:30:00+05:30"
ASK = "post(os.environ['OPENAI_BASE_URL'] + '/chat/completions', {'model': 'm', 'messages': %s})"


@pytest.fixture
def record(cli, model_server, provider, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", provider.url)

    def run_and_save(*agent, **edits):
        [episode] = cli.json("run", refund_world(checks=[]), *model_server.flags, *agent)["episodes"]
        data = json.loads(Path(saved(episode["id"])).read_text())
        Path(FILE).write_text(json.dumps(data | edits))
        provider.seen.clear()
        return data

    return run_and_save


def test_a_replay_passes_on_another_day_in_another_zone_and_folder(cli, model_server, provider, monkeypatch):
    replays_elsewhere(cli, model_server, provider, monkeypatch, sys.executable, AGENTS / "dated.py")


CLOCKS = """
import datetime, logging, pickle, subprocess, types
signer = {"__name__": "botocore.auth", "time": time}
exec("year = time.gmtime().tm_year", signer)
child = subprocess.check_output([sys.executable, "-c", "import time; print(time.ctime())"], env={}, text=True)
now = datetime.datetime.now()
assert type(pickle.loads(pickle.dumps(now))) is datetime.datetime and pickle.loads(pickle.dumps(time.time))
print(json.dumps([
    f"{now:%d %H}", f"{datetime.datetime.utcnow():%d %H}", f"{datetime.datetime.now(datetime.UTC):%d %H}",
    str(datetime.date.today()), f"{datetime.datetime.today():%d %H}", time.strftime("%d %H %z"), time.asctime()[:13],
    time.time_ns() // 10**12, logging.Formatter().formatTime(logging.makeLogRecord({}))[:13], child[:13],
    time.gmtime(0).tm_year, signer["year"] > 2020,
]))
"""


@pytest.mark.parametrize("zone", ["Asia/Kolkata", None, "Not/Installed"])
def test_every_way_to_read_the_clock_gives_the_recorded_time_except_to_signers(cli, record, zone):
    record(*plain("pass"), recorded=THEN, zone=zone)
    assert json.loads(cli.json("replay", FILE, *plain(CLOCKS))["episode"]["answer"]) == [
        *("28 01", "27 20", "27 20", "2020-12-28", "28 01", "28 01 +0530", "Mon Dec 28 01"),
        *(1609099, "2020-12-28 01", "Mon Dec 28 01", 1970, True),
    ]


def test_an_agent_that_is_a_function_gets_the_clock_and_its_process_does_not(record):
    record(*plain("pass"), recorded=THEN, zone="Asia/Kolkata")

    async def agent(assignment):
        await assignment.reply("")
        return f"{datetime.now().astimezone():%A %H %Z}"

    with in_zone("Europe/Paris"):
        assert anyio.run(aw_bridge.replay, FILE, agent).episode.answer == "Monday 01 IST"
        assert (os.environ["TZ"], time.tzname[0], datetime.now().year > 2020) == ("Europe/Paris", "CET", True)


@pytest.mark.parametrize(
    ("old", "new", "is_same"),
    [
        ("01:30:25", "01:30:00", True),
        ("1:30 AM", "1:31 AM", False),
        ("8:00:25 pm", "8:00:00 pm", True),  # in UTC
        ("2021-01-04T01:30:25.5", "2021-01-04T01:30:00.25", True),  # a week from now
        ("1608494425", "1608494400", True),  # a week ago
        ("1608494425000", "1608494400001", True),
        ("2021-01-04T01:30:25.5", "2021-01-05T01:30:00.25", False),
        ("1609099225000000123", "1609099200000000456", True),
        ("20201228-013025", "20201228-013000", True),
        ("2020-12-28_01-30-25", "2020-12-28_01-30-00", True),
        ("1609099230", "1609099170", False),  # half a minute ahead, and behind
        ("1609099200", "1609099200000", False),  # another unit
        ("2020-12-28T01:30:00.5", "2020-12-28", False),
        ("2020-12-27T20:00:00.5", "2020-12-28T01:30:00.5", False),  # another time zone
        ("2020-12-28", "2020-12-27", False),
        pytest.param("2020-12-28", f"{datetime.now(UTC):%F}", False, id="the true date"),
        ("14:00", "14:01", False),
        ("2021-01-04T10:00:00", "2021-01-04T10:00:00Z", False),
        ("14:00:00", "14:15:00", False),
        ("01:30:25", "02:30:00", False),
        ("2020-12-28", "2020-12-29", False),
        ("1234567825", "1234567800", False),  # an id
        ("9999-99-99", "2020-12-28", False),
    ],
)
def test_only_readings_of_the_clock_may_differ(old, new, is_same):
    recording = RecordedEpisode.model_construct(recorded=datetime.fromisoformat(THEN), recorded_again=None, seconds=30)
    assert ClockReadings(recording, is_hooked=True).are_same(old, new) == is_same


def test_an_agent_that_the_hook_cannot_reach_may_send_the_true_time_also_after_an_update(cli, model_server, record):
    def unhooked(code):
        return ["--", sys.executable, "-I", *plain(code, "{config}")[2:]]

    code = "call(id='B7', day=time.strftime('%F', time.gmtime()))"
    data, then = record(*unhooked(code)), datetime.now(UTC) - timedelta(days=40)
    text = json.dumps(data | {"recorded": then.isoformat()})
    Path(FILE).write_text(text.replace(f"{datetime.now(UTC):%F}", f"{then:%F}"))
    assert cli.json("replay", FILE, *unhooked(code))["as_recorded"]
    cli("replay", FILE, *plain(code.replace("gmtime()", "gmtime(time.time() + 40 * 86400)")), code=3)
    cli("replay", FILE, "--update", *model_server.flags, *unhooked(f"{code}; {code}"))
    assert datetime.fromisoformat(json.loads(Path(FILE).read_text())["recorded_again"]) > then + timedelta(days=39)


def test_a_file_tells_nothing_of_the_machine_that_the_agent_did_not(record):
    assert "machine" not in record(*plain("call()"))
    assert record(*plain("call(id=os.getcwd())"))["machine"]["folder"] == str(Path.cwd())


def test_text_to_ignore_is_given_as_a_flag_and_kept_by_an_update(cli, record):
    agent = plain(ASK % "[{'role': 'system', 'content': f'Be brief.\\nBuild {os.getpid()}.'}]")
    record(*agent)
    cli("replay", FILE, *agent, code=3)
    assert "--ignore '(': this is no RE2 pattern" in cli.error("replay", FILE, "--ignore", "(", *agent)
    cli("replay", FILE, "--ignore", r"Build \d+", "--update", *agent)
    assert cli.json("replay", FILE, *agent)["as_recorded"]
    cli("episodes", "save", cli.json("episodes", "list")[0]["id"], "-o", FILE, "--force")
    assert cli.json("replay", FILE, *agent)["as_recorded"]
    edited = plain(agent[-1].replace("brief", "long"))
    assert cli.json("replay", FILE, *edited, code=3)["divergence"]["diff"].count("Build") == 0


@pytest.mark.parametrize(
    ("messages", "is_prompt_only"),
    [
        ([("system", "Be long."), ("user", "Hi"), ("assistant", "Yes?")], True),
        ([("user", "Task: Hi"), ("assistant", "Yes?")], True),
        ([("system", "Be long."), ("user", "Hi"), ("assistant", "No.")], False),
    ],
)
def test_an_edited_prompt_is_named_with_a_command_that_works(cli, provider, record, messages, is_prompt_only):
    def agent(turns):
        return plain(ASK % [{"role": role, "content": text} for role, text in turns])

    record(*agent([("system", "Be brief."), ("user", "Hi"), ("assistant", "Yes?")]))
    last_line = cli("replay", FILE, *agent(messages), code=3).out.splitlines()[-1]
    assert last_line.startswith("DIVERGED: only the prompt has changed") == is_prompt_only
    cli(*shlex.split(last_line.partition(": aw-bridge ")[2]))
    assert len(provider.seen) == 1


def test_the_diff_of_a_long_prompt_shows_the_edit_and_not_the_folder(cli, record, monkeypatch):
    code = ASK % "[{'role': 'system', 'content': 'Be good. ' * 99 + f'Be brief in {os.getcwd()}. ' + 'Be kind. ' * 99}]"
    record(*plain(code))
    folder = Path.cwd()
    monkeypatch.chdir(folder.parent)
    diff = cli.json("replay", folder / FILE, *plain(code.replace("brief", "long")), code=3)["divergence"]["diff"]
    assert diff.splitlines()[3:] == [f"-Be brief in {folder}. ", f"+Be long in {folder}. "]


def test_embeddings_replay_in_any_order_and_a_new_one_diverges(cli, provider, record):
    embed = "for text in %s: print(post(os.environ['OPENAI_BASE_URL'] + '/embeddings', {'input': text}))"
    data = record(*plain(embed % ["a", "b"]))
    assert [(call["service"], call["request"]) for call in data["side_calls"]] == [
        ("POST /embeddings", {"input": text}) for text in "ab"
    ]
    answer = cli.json("replay", FILE, *plain(embed % ["b", "a", "b"]))["episode"]["answer"]
    assert [json.loads(line) for line in answer.splitlines()] == [{"other": "/v1/embeddings"}] * 3
    divergence = cli.json("replay", FILE, *plain(embed % ["a", "c"]), code=3)["divergence"]
    assert ("POST /embeddings" in divergence["what"], '-  "input": "b"' in divergence["diff"]) == (True, True)
    assert provider.seen == []
    cli("replay", FILE, "--update", *plain(embed % ["a", "c"]))
    assert [seen.body for seen in provider.seen] == [{"input": "c"}]
    assert cli.json("replay", FILE, *plain(embed % ["a", "c"]))["as_recorded"]


def test_a_provider_that_refuses_embeddings_is_an_outage_and_replaces_no_file(cli, model_server, provider, record):
    embed = "post(os.environ['OPENAI_BASE_URL'] + '/embeddings', {'input': %r})"
    record(*plain(embed % "a"))
    before, provider.failures = Path(FILE).read_text(), [401, 503]
    assert "answered 401" in cli("replay", FILE, "--update", *plain(embed % "b"), code=4).out
    [episode] = cli.json("run", "world.yaml", *model_server.flags, *plain(embed % "b"), code=4)["episodes"]
    assert (episode["status"], Path(FILE).read_text()) == ("simulator_error", before)


def test_dropped_calls_are_named_and_fail_a_task_with_no_checks(cli, model_server, record):
    record(*plain(f"call(); {ASK % []}"))
    assert "left out recorded calls" in cli("replay", FILE, FILE, *plain("pass"), code=3).out
    cli("replay", FILE, *plain("call()"), code=2)
    assert "Recorded 1 of 1" in cli("replay", FILE, "--update", *plain("call()")).out
    assert cli.json("replay", FILE, *plain("call()"))["as_recorded"]


def test_what_a_service_embeds_as_it_starts_is_in_the_file_of_every_episode(cli, model_server, provider, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", provider.url)
    Path("service.py").write_text(
        "import contextlib, http.server, json, os, sys, urllib.request\n"
        "urllib.request.urlopen(os.environ['OPENAI_BASE_URL'] + '/embeddings', b'{\"input\": \"the manual\"}').read()\n"
        "class Handler(http.server.BaseHTTPRequestHandler):\n"
        "    def do_POST(self):\n"
        "        self.rfile.read(int(self.headers['content-length']))\n"
        "        shop = json.load(open(sys.argv[2]))['mcpServers']['shop']['url']\n"
        "        with contextlib.suppress(OSError): urllib.request.urlopen(shop, b'{}')\n"
        "        self.send_response(200); self.end_headers(); self.wfile.write(b'Done.')\n"
        "http.server.HTTPServer(('127.0.0.1', int(sys.argv[1])), Handler).serve_forever()"
    )
    agent = [
        "--url",
        "http://127.0.0.1:{port}/",
        "--body",
        '{"q": "{message}"}',
        "--",
        sys.executable,
        "service.py",
        "{port}",
        "{config}",
    ]
    report = cli.json("run", refund_world(checks=[]), "-n", 2, "--jobs", 1, *model_server.flags, *agent)
    assert cli.json("replay", saved(report["episodes"][1]["id"]), *agent)["as_recorded"]
    assert len(provider.seen) == 1
    cli("episodes", "delete", report["episodes"][0]["id"])
    assert "the manual" in Path(saved(report["episodes"][1]["id"])).read_text()


@pytest.mark.parametrize(
    ("request_line", "service"),
    [
        ("POST /openai/deployments/small/embeddings", "POST /embeddings"),
        ("POST /v1/messages/count_tokens", "POST /messages/count_tokens"),
        ("POST /v1beta/models/e-1:batchEmbedContents", "POST /models/e-1:batchEmbedContents"),
        ("POST /api/embed", "POST /embed"),
        ("GET /api/v1/models", "GET /models"),
        ("POST /v1/models", None),
        ("POST /v1/files", None),
        ("DELETE /v1/models/mine", None),
    ],
)
def test_only_requests_that_change_nothing_are_side_calls(request_line, service):
    assert service_at(*request_line.split()) == service
