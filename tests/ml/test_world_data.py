"""What a world model is trained on."""

import json
from pathlib import Path

import anyio
import pytest

import aw_bridge
from aw_bridge.engine.domain.agentworld import OBSERVATION, tagged
from aw_bridge.testing import ScriptedModel
from aw_bridge.training.common import policy
from aw_bridge.training.world_model import weights
from aw_bridge.training.world_model.config import WorldTrainingConfig
from aw_bridge.training.world_model.dataset import Dataset
from aw_bridge.training.world_model.encoding import Encoder
from aw_bridge_servers.embedded.template import WITH_TOOLS
from tests.support.lessons import DONE, material, record_refunds, record_shop
from tests.support.real import looked_up, recorded, shop_world

END = "<|im_end|>"


@pytest.fixture
def tokenizer(tiny_policy):
    return policy.chat_tokenizer(str(tiny_policy), None)


@pytest.fixture
def refusal(cli, tiny_policy, monkeypatch):
    """Of `train world`, which must not have loaded any weights by then."""
    for module in (policy, weights):
        monkeypatch.setattr(module, "load_model", None)
    return lambda *flags: cli.error("train", "world", "--base", tiny_policy, "-o", "out", *flags)


def learnt(tokenizer, row):
    return tokenizer.decode([token for token, has_loss in zip(row.input_ids, row.loss_mask, strict=True) if has_loss])


def dataset(tokenizer, max_length=2000, holdout=0.25, **given):
    episodes, style = material(**given)
    return Dataset(episodes, WorldTrainingConfig("m", holdout=holdout), Encoder(tokenizer, style), max_length, 1)


@pytest.mark.parametrize("prompt", ["compact", "full"])
@pytest.mark.parametrize("has_learnt", [False, True])
def test_training_has_the_very_prompts_that_are_served(cli, prompt, has_learnt):
    record_shop()
    shop_world(model={"prompt": prompt})
    if has_learnt:
        cli.json("clone", "-o", "world.yaml", "--from-episodes")
        Path("world.shop.py").write_text("")  # with the learnt program, the model would be asked for rows instead
    model = ScriptedModel(lambda request: DONE)
    report = anyio.run(lambda: aw_bridge.fidelity("world.yaml", models=[model], free=False, jobs=1))
    episodes, _ = material("auto", "world.yaml")
    ours = [step.messages for episode in episodes if not episode.is_in_world for step in episode.transitions]
    assert ([request.messages for request in model.requests], report.steps) == (ours, len(ours))
    assert ours


def test_with_the_full_prompt_earlier_turns_hold_the_files_that_a_run_would_have_shown():
    world = {"servers": {"code": {"domain": "swe"}}, "model": {"prompt": "full"}}
    world["state"] = {"files": {f"/app/{name}.py": f"print('{name}')\n" * 900 for name in "ab"}}
    model = ScriptedModel(lambda request: tagged("Output: fine\nExit Code: 0"))

    async def simulate():
        async with aw_bridge.open_world(world, model=model) as opened:
            episode = await opened.start()
            for name in "ab":
                await episode.call("code", "run_shell_command", {"command": f"python /app/{name}.py"})

    anyio.run(simulate)
    [episode], _ = material("auto", world, simulated=True)
    asked = [step.messages for step in episode.transitions]
    assert [messages[1] for messages in asked] == [request.messages[1] for request in model.requests]
    assert "print('a')" in asked[1][1]["content"]


def test_no_prompt_holds_its_own_answer_as_an_example(cli):
    recorded("a", *(("refund_order", {"id": f"B{number}"}, f"Paid {number}.") for number in range(3)))
    shop_world()
    cli.json("clone", "-o", "world.yaml", "--from-episodes")
    [episode], _ = material("compact", "world.yaml")
    assert [step.observation in str(step.messages) for step in episode.transitions] == [False] * 3
    assert all("Paid" in str(step.messages) for step in episode.transitions)


def test_episodes_that_differ_only_in_their_times_are_one(tokenizer):
    for number in range(9):
        for day in (1, 2):
            recorded(f"e{number}-{day}", ("refund_order", {"id": f"B{number}"}, f"Paid on 2026-01-0{day}."))
    assert dataset(tokenizer, holdout=0).census.repeated_episodes == 9


def test_only_observations_carry_loss(tokenizer):
    recorded("a", looked_up("B7"), ("refund_order", {"id": "B7"}, f"!No {END}"))
    [episode], style = material("compact")
    encoder = Encoder(tokenizer, style)
    row = encoder.prediction(episode.transitions[0])
    assert learnt(tokenizer, row) == '{"id": "B7", "status": "delivered"}' + END
    assert row.input_ids[: row.loss_mask.index(1)] == encoder.prompt(episode.transitions[0])
    [trajectory] = episode.trajectories
    assert learnt(tokenizer, encoder.trajectory(trajectory)) == f"{looked_up('B7')[2]}{END}"
    assert (len(episode.transitions), episode.unreadable) == (1, 1)

    [episode], style = material("full")
    encoder = Encoder(tokenizer, style)
    assert learnt(tokenizer, encoder.prediction(episode.transitions[0])) == tagged(looked_up("B7")[2]) + END
    assert learnt(tokenizer, encoder.trajectory(episode.trajectories[0])).count(OBSERVATION) == 1


def test_a_template_that_opens_the_reasoning_gets_it_closed(tokenizer):
    recorded("a", ("refund_order", {"id": "B7"}, DONE))
    tokenizer.chat_template = WITH_TOOLS.read_text().replace("assistant\\n'", "assistant\\n<think>\\n'")
    [episode], style = material("full")
    encoder, [step] = Encoder(tokenizer, style), episode.transitions
    assert learnt(tokenizer, encoder.prediction(step, "So.")) == f"So.\n</think>\n\n{tagged(DONE)}{END}"
    assert (encoder.may_think, Encoder(policy.chat_tokenizer(tokenizer.name_or_path, None), style).may_think) == (
        True,
        False,
    )
    assert style.read(learnt(tokenizer, encoder.prediction(step)).removesuffix(END), None) == ("", DONE)


def test_a_long_trajectory_is_split_between_turns_and_a_long_row_is_counted_and_never_cut(tokenizer):
    recorded("long", *(looked_up(f"B{number}") for number in range(40)), looked_up("C", "x" * 1100))
    encoder = Encoder(tokenizer, material()[1])
    most = len(encoder.prediction(material()[0][0].transitions[12]).input_ids)
    data = dataset(tokenizer, most, holdout=0)
    rows = list(map(encoder.trajectory, data.trajectories))
    assert (sum(row.turns for row in rows), data.census.long_turns) == (40, 1)
    assert (len(rows) > 2, max(len(row.input_ids) for row in rows) <= most) == (True, True)
    assert (data.census.steps, data.census.too_long) == (13, 28)


def test_repeats_are_dropped_and_no_held_out_step_is_trained_on(tokenizer):
    for number in range(8):
        for copy in "ab":
            recorded(f"{copy}{number}", looked_up("same"), looked_up(f"B{number}"), looked_up(f"C{number}"))
    data = dataset(tokenizer)
    census = data.census
    assert (census.repeated_episodes, len(census.held_out), census.repeated_steps) == (8, 2, 7)
    assert (census.steps, census.held_out_steps) == (1 + 6 * 2, 2 * 2)
    seen = json.dumps([[step.messages for step in data.transitions], data.trajectories])
    assert [step for step in data.held_out if step.arguments["id"] in seen] == []


def test_an_episode_that_the_world_has_learnt_from_is_never_held_out(tokenizer):
    record_shop(8)
    taught = [f"e{number}" for number in range(7)]
    assert dataset(tokenizer, world=shop_world(learnt_from=taught)).census.held_out == ["e7"]


def test_a_pass_of_rl_has_one_turn_of_each_episode(tokenizer):
    record_shop()
    turns = dataset(tokenizer, holdout=0).one_turn_of_each()
    first, second = ([next(turns) for _ in range(6)] for _ in range(2))
    assert len({step.arguments["id"] for step in first}) == len({step.arguments["id"] for step in second}) == 6
    assert len({*first, *second}) == 12


def test_rows_in_the_benchmarks_format_give_what_the_store_gives(cli):
    record_shop()
    cli.json("export", "--format", "awb", "-o", "rows.jsonl")
    rows = [json.loads(line) | {"id": 1} for line in Path("rows.jsonl").read_text().splitlines()]
    Path("rows.jsonl").write_text("\r\n".join(map(json.dumps, rows)), encoding="utf-8-sig")

    def told(episodes):
        steps = [sorted(repr((step.messages, step.observation)) for step in each.transitions) for each in episodes]
        return sorted(zip(steps, (each.trajectories for each in episodes), strict=True))

    assert told(material("auto", data="rows.jsonl")[0]) == told(material("full")[0])


def test_simulated_episodes_are_no_truth_unless_asked_for(refusal):
    async def simulate():
        async with aw_bridge.open_world(world, model=ScriptedModel("Made up.")) as opened:
            episode = await opened.start()
            for name in ("get_order", "refund_order"):
                await episode.call("shop", name, {"id": "B7"})

    assert "there is no store" in refusal()
    world = shop_world(faults=[{"kind": "error", "tool": "get_order"}, {"kind": "lost_reply"}])
    anyio.run(simulate)
    assert "Its 1 simulated ones count as truth only with --simulated" in refusal()
    record_refunds(1)
    assert [step.observation for each in material()[0] for step in each.transitions] == [DONE]
    assert [step.observation for each in material(simulated=True)[0] for step in each.transitions] == [DONE, "Made up."]


def test_bad_data_is_named_before_a_model_is_loaded(refusal):
    recorded("one", *(looked_up(f"C{number}") for number in range(7)))
    assert "at least 8 distinct steps that known state does not answer, and 7 are in all" in refusal()
    recorded("two", *(looked_up(f"D{number}") for number in range(7)))
    assert "7 are left beside those that are held out" in refusal()
    assert "Only 0 steps fit in 50 tokens" in refusal("--max-length", 50)
    assert "above the context" in refusal("--max-length", 5000)
    shop_world(learnt_from=["one", "two"])
    assert "none can be held out" in refusal()
    Path("rows.jsonl").write_text('{"prompt": ["a"], "response": []}\n')
    assert "rows.jsonl:1: `turn_idx` is 1, and `response` has 0 turns" in refusal("--data", "rows.jsonl")
    assert "bring their own prompts" in refusal("--data", "rows.jsonl", "--prompt", "compact")
    assert "is for the stage sft" in refusal("--stage", "rl", "--teacher", "t", "--teacher-url", "http://127.0.0.1:9")
    assert "`judge_weight` is a share" in refusal("--judge-weight", 9)
    assert not Path("out").exists()
