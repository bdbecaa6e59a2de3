"""`bench` and `export --format awb`."""

import json
from pathlib import Path

import pytest

from aw_bridge.engine.domain import agentworld
from tests.support.model_server import MODEL, Raw
from tests.support.real import looked_up, recorded, refunded, shop_world
from tests.support.worlds import tagged

SCORES = {"format": 5, "factuality": 4, "consistency": 3, "realism": 2, "quality": 1}
OBSERVATION = "**Environment Observation:**\n"


def row(name="1", **more):
    turns = {"prompt": ["p1", f"p2 {name}", "p3"], "response": ["r1", f"{OBSERVATION}truth\u2028", "r3"]}
    return {"task": "awb/terminal", "id": name, "system_str": "sys", **turns, "turn_idx": 2, "total_turns": 3, **more}


def write(name, *rows):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text("".join(json.dumps(each, ensure_ascii=False) + "\n" for each in rows))
    return name


def read(name):
    return [json.loads(line) for line in Path(name).read_text().split("\n") if line]


def verdict(**scores):
    draft = json.dumps({"scores": dict.fromkeys(SCORES, 1)})
    final = json.dumps({"strengths": ["near {it}"], "weaknesses": [], "scores": SCORES | scores})
    return f"Maybe {draft}.\n<final_evaluation>\n```json\n{final}\n```\n</final_evaluation>"


def test_infer_sends_the_true_turns_and_adds_gen(cli, model_server):
    write("data/terminal_test.jsonl", row(), row("2", prompt="only", response="r", turn_idx=1, current_prompt="now"))
    write("data/notes.jsonl", {"not": "a row"})
    model_server.script = ["first", "second"]
    cli("bench", "infer", "--data", "data", "-o", "out.jsonl", "--jobs", "1", *model_server.flags)
    assert [[message["content"] for message in request["messages"]] for request in model_server.requests] == [
        ["sys", "p1", "r1", "p2 1"],
        ["sys", "only"],
    ]
    assert (model_server.requests[0]["temperature"], model_server.requests[0]["max_tokens"]) == (0.6, 32768)
    assert not model_server.requests[0].keys() & {"top_p", "top_k"}
    assert read("out.jsonl")[0].items() >= (row() | {"gen": "first", "gen_model": "test-model"}).items()


def test_a_new_prediction_drops_the_old_verdict(cli, model_server):
    cli(
        "bench", "infer", "--data", write("j.jsonl", row(failed=0, total_score=5)), "-o", "p.jsonl", *model_server.flags
    )
    assert not read("p.jsonl")[0].keys() & {"failed", "total_score"}


def test_infer_is_concurrent_and_keeps_the_rows_in_order(cli, model_server):
    def waits(body):
        assert model_server.released.wait(60)
        return body["messages"][-1]["content"]

    model_server.script = [waits, lambda body: (model_server.released.set(), waits(body))[1]]
    cli("bench", "infer", "--data", write("a.jsonl", row("1"), row("2")), "-o", "out.jsonl", *model_server.flags)
    assert [each["gen"] for each in read("out.jsonl")] == ["p2 1", "p2 2"]


def test_infer_resumes_after_a_failure_an_outage_and_a_kill(cli, model_server):
    data = write("a.jsonl", *(row(name) for name in "1234"))
    command = ["bench", "infer", "--data", data, "-o", "out.jsonl", "--jobs", "1", *model_server.flags]
    model_server.script = ["one", Raw(400, "no"), "yes", "three", Raw(401), Raw(401)]
    assert "is down" in cli(*command, code=4).err
    assert [each["gen"] for each in read("out.jsonl")] == ["one", "", "three"]
    with Path("out.jsonl").open("a") as file:
        file.write('{"task": "awb/te')
    model_server.script = ["two", "four"]
    assert cli.json(*command)["resumed"] == 2
    assert [each["gen"] for each in read("out.jsonl")] == ["one", "two", "three", "four"]

    assert "its `gen_model` is 'test-model', not 'other'" in cli.error(*command, "--model", "other")
    assert "its `gen_settings`" in cli.error(*command, "--temperature", "0")
    model_server.script = [Raw(401)] * 2
    cli(*command, "--force", code=4)
    assert len(read("out.jsonl")) == 4
    assert "is an input" in cli.error(*command, "-o", data, "--force")
    assert "not one of the input's" in cli.error(*command, "-o", write("mine.jsonl", {"a": 1}))
    assert read("mine.jsonl") == [{"a": 1}]


def test_judge_writes_upstreams_fields_and_counts_what_failed(cli, model_server):
    gen = f"<think>secret</think>{tagged(OBSERVATION + 'guess')}"
    write("p.jsonl", row("1", gen=gen), row("2", gen=""), row("3", gen="x"), row("4", gen="y", task="mcp"))
    model_server.script = [verdict(), "no", verdict(format=0), verdict(quality=None), verdict(quality=5, realism="4")]
    command = [
        "bench",
        "judge",
        "p.jsonl",
        "-o",
        "j.jsonl",
        "--jobs",
        "1",
        "--judge",
        "j",
        "--judge-url",
        model_server.url,
    ]
    assert "2 rows failed" in cli(*command).err
    first, empty, failed, _ = read("j.jsonl")
    assert first.items() >= (SCORES | {"total_score": 3, "failed": 0, "extracted_output": "guess"}).items()
    assert (empty["failed"], failed["failed"], "format" in failed) == (1, 1, False)
    question = model_server.requests[0]["messages"][-1]["content"]
    assert [text in question for text in ("p1\nr1", "truth", "guess", "secret", "r3", OBSERVATION)] == [
        1,
        1,
        1,
        0,
        0,
        0,
    ]

    figures = cli.json("bench", "score", "j.jsonl")
    assert (figures["overall"], figures["scored"], figures["failed"]) == (pytest.approx(65), 2, 2)
    assert figures["domains"]["terminal"]["factuality"] == 75
    model_server.script = [verdict()]
    assert cli.json(*command)["failed"] == 1


def test_judge_takes_upstreams_prompts_from_a_folder(cli, model_server):
    command = [
        "bench",
        "judge",
        write("p.jsonl", row(gen="x")),
        "-o",
        "j.jsonl",
        "--prompts",
        "up",
        *("--judge", MODEL, "--judge-url", model_server.url),
    ]
    assert "There is no up/terminal/judge_system_prompt.txt" in cli.error(*command)
    Path("up/prompts/terminal").mkdir(parents=True)
    Path("up/prompts/terminal/judge_system_prompt.txt").write_bytes(b"\xef\xbb\xbfBe {fair}.\r\n")
    model_server.script = [verdict()]
    cli(*command)
    [request] = model_server.requests
    assert request["messages"][0] == {"role": "system", "content": "Be {fair}.\n"}
    assert "response_format" not in request
    assert all(word in request["messages"][1]["content"] for word in ("<final_evaluation>", "`scores`", *SCORES))


def upstreams_copy():
    """Its files, with words of our own."""
    files = {
        "prompts/terminal/judge_system_prompt.txt": "Be fair.",
        "eval/lwm_eval_utils/task_configs.py": "raise SystemExit\nJUDGE_USER_PROMPT = "
        '"{context}|{world_model_input}|{predicted_observation}|{ground_truth}| Give {{scores}}."',
        "eval/eval.py": 'context = f"BEFORE {context}"\nJUDGE_USER_PROMPT.format(context=context, '
        'world_model_input=f"NOW {a}", predicted_observation=f"<{b}>", ground_truth=f"[{c}]")',
    }
    for name, text in files.items():
        Path("up", name).parent.mkdir(parents=True, exist_ok=True)
        Path("up", name).write_text(text)


def judged(cli, model_server, rows, *flags):
    judge = "--judge", MODEL, "--judge-url", model_server.url, "--jobs", "1"
    cli("bench", "judge", write("p.jsonl", *rows), "-o", "j.jsonl", *judge, *flags)
    return read("j.jsonl")


@pytest.mark.parametrize("folder", ["up", "up/prompts"])
def test_the_judge_gets_upstreams_own_message(cli, model_server, folder):
    upstreams_copy()
    model_server.script = [verdict()]
    judged(cli, model_server, [row(gen=tagged(" guess {x} "), current_prompt="bare")], "--prompts", folder)
    [request] = model_server.requests
    assert request["messages"][1]["content"] == "BEFORE p1\nr1\n\n|NOW bare|<guess {x}>|[truth]| Give {scores}."
    assert (request["temperature"], request["max_tokens"], "top_p" in request) == (0.6, 32_768, False)


@pytest.mark.parametrize("flags", [(), ("--prompts", "up")])
def test_a_judge_that_states_no_context_sees_every_turn(cli, model_server, flags):
    upstreams_copy()
    model_server.models, model_server.script = Raw(404), [verdict()]
    turns = [f"turn-{number} " + "x" * 5000 for number in range(30)]
    judged(cli, model_server, [row(gen="x", prompt=turns, response=["r"] * 30, turn_idx=30)], *flags)
    assert model_server.requests[0]["messages"][1]["content"].count("turn-") == 30


@pytest.mark.parametrize(
    ("scores", "total"),
    [
        ('"format": 2, "factuality": 2, "consistency": 2, "realism": 2, "quality": 2,', 2),
        ('"format": "2/5", "factuality": " 2", "consistency": 2.4, "realism": 1.6, "quality": "2 / 5"', 2),
        ("format: 2, 'factuality': 2, consistency: 2, realism: 2, quality: 2", 2),
        ('"format": 9, "factuality": 5, "consistency": 5, "realism": 5, "quality": 5', 5),
        ('"format": 4, "factuality": 2, "consistency": null', 3),
    ],
)
@pytest.mark.parametrize("remarks", ['"strengths": []', '"strengths": ["a "quote"", ...]'])
def test_a_verdict_is_read_as_upstream_reads_it(cli, model_server, scores, total, remarks):
    upstreams_copy()
    model_server.script = [f'<FINAL_EVALUATION>\n```json\n{{{remarks}, "scores": {{{scores}}}}}\n```']
    [values] = judged(cli, model_server, [row(gen="x")], "--prompts", "up")
    assert (values["failed"], values["total_score"]) == (0, total)


def test_score_is_over_rows_and_reads_a_file_as_people_save_it(cli):
    rows = [{"task": task, "failed": 0.0, "total_score": total} for task, total in (("a", 5), ("a", 5), ("b", 2))]
    lines = map(json.dumps, [*rows, {"failed": 1.0, "total_score": 0}, {"total_score": 1}])
    Path("j.jsonl").write_text("\r\n\r\n".join(lines), encoding="utf-8-sig", newline="")
    figures = cli.json("bench", "score", "j.jsonl")
    assert (figures["overall"], figures["failed"], figures["domains"]["b"]["overall"]) == (75, 2, 25)
    assert "75.00" in cli("bench", "score", "j.jsonl").out
    assert cli.json("bench", "score", write("f.jsonl", {"failed": 1.0}), code=4)["overall"] is None
    assert "t.jsonl:1: `failed` should be" in cli.error("bench", "score", write("t.jsonl", {"failed": "0.0"}))
    assert "has no judged row" in cli.error("bench", "score", write("p.jsonl", row()))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('{"task": ', "this line is not valid JSON"),
        ("[1]", "each line should be one JSON object"),
        (json.dumps(row(turn_idx=9)), "`turn_idx` is 9, and `prompt` has 3 turns"),
        (json.dumps(row(prompt=[1])), "`prompt` should be a list of texts"),
    ],
)
def test_a_broken_line_is_named_before_any_request(cli, model_server, line, message):
    Path("mcp_test.jsonl").write_text(f"{json.dumps(row())}\n\n{line}\n")
    assert f"mcp_test.jsonl:3: {message}" in cli.error("bench", "infer", "--data", ".", "-o", "o", *model_server.flags)
    assert not model_server.requests


def test_data_comes_from_the_hub_by_name(cli, model_server, monkeypatch):
    write("cache/web_test.jsonl", row("1"), row("2"), row("3", task="web"))
    asked = []
    monkeypatch.setattr("huggingface_hub.snapshot_download", lambda name, **how: asked.append((name, how)) or "cache")
    assert cli.json("bench", "infer", "-o", "o", "--limit", "1", *model_server.flags)["rows"] == 2
    assert [(name, how["repo_type"]) for name, how in asked] == [("Qwen/AgentWorldBench", "dataset")]
    assert "write hf:me/mine" in cli.error("bench", "infer", "--data", "me/mine", "-o", "o")


def test_recordings_become_a_benchmark_that_the_stages_take(cli, model_server):
    assert "aw-bridge record" in cli.error("export", "--format", "awb", "-o", "mine")
    recorded("a", looked_up("B7"), ("get_order", {}, "!Bad"), ("refund_order", {"id": "X"}, "!No order X"))
    recorded("b", refunded("C9"))
    cli("export", "--format", "awb", "-o", "mine")
    first, second, third = read("mine/mcp_test.jsonl")
    assert [(each["id"], each["turn_idx"], each["total_turns"]) for each in (first, second, third)] == [
        ("a", 1, 2),
        ("a", 2, 2),
        ("b", 1, 1),
    ]
    assert second["response"] == [OBSERVATION + looked_up("B7")[2], f"{OBSERVATION}Error: No order X"]
    assert second["current_prompt"] + "\n\n" + agentworld.REMINDER == second["prompt"][1]
    assert "### 2. refund_order" in first["system_str"]

    cli("bench", "infer", "--data", "mine", "-o", "p.jsonl", *model_server.flags)
    assert not any("No order X" in json.dumps(request) for request in model_server.requests)
    assert "already exists" in cli.error("export", "--format", "awb", "-o", "mine")
    assert "Did you mean 'awb'?" in cli.error("export", "--format", "abw", "-o", "mine")

    world = shop_world(learnt_from=["a"], state={"notes": "It is March."})
    assert cli.json("export", "--format", "awb", "-o", "one.jsonl", "--world", world)["left_out"] == 1
    assert [(each["id"], "It is March." in each["system_str"]) for each in read("one.jsonl")] == [("b", True)]
