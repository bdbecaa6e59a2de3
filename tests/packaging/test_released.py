"""What a release stored opens whole, and what programs used of it is still there."""

import json
import shutil
from pathlib import Path

import httpx2
import pytest

import aw_bridge
from aw_bridge.reporting.viewer.app import Viewer
from aw_bridge.testing import ScriptedModel
from aw_bridge.training.common.report import TrainingReport
from aw_bridge.wiring.opening import read_world
from aw_bridge.wiring.own_files import read_record
from aw_bridge.wiring.prompt_format import format_of
from tests.support.authors import author, generate, varied
from tests.support.conversations import saying
from tests.support.learning import HANDED_ON, answers_of
from tests.support.release import OPEN_WORLD, REFUNDING, RELEASED, contents, surface
from tests.support.showcase import retrying
from tests.support.worlds import tagged, text_of

pytestmark = pytest.mark.anyio


@pytest.fixture(autouse=True, params=sorted(RELEASED.iterdir()), ids=lambda folder: folder.name)
def release(request, isolated):
    shutil.copytree(request.param, ".", dirs_exist_ok=True)


def releases_with(name):
    """Run a test only for the releases whose folder has this sample."""
    folders = sorted(sample.parent for sample in RELEASED.glob(f"*/{name}"))
    return pytest.mark.parametrize("release", folders, ids=lambda folder: folder.name, indirect=True)


def only(now, then):
    """Without the keys that were added since."""
    if isinstance(now, dict) and isinstance(then, dict):
        return {key: only(now[key], then[key]) for key in then if key in now}
    if isinstance(now, list) and isinstance(then, list) and len(now) == len(then):
        return list(map(only, now, then))
    return now


def test_no_name_flag_or_route_is_gone():
    assert set(Path("surface.txt").read_text().splitlines()) - surface() == set()


async def test_the_store_is_whole_and_an_open_episode_goes_on():
    then = json.loads(Path("episodes.json").read_text())
    assert only(contents("episodes.db"), then) == then
    model = ScriptedModel(tagged("root"))
    async with aw_bridge.open_world(OPEN_WORLD, model=model, store="episodes.db") as world:
        episode = await world.resume("open")
        assert (await episode.call("swe", "read_file", {"file_path": "/app/b"})).text == "two\n"
        await episode.call("swe", "run_shell_command", {"command": "whoami"})
    assert "Linux" in text_of(model.requests[0])


async def test_its_reports_and_episodes_can_be_viewed():
    with Viewer(Path("episodes.db")) as viewer:
        async with httpx2.AsyncClient(transport=httpx2.ASGITransport(viewer.app), base_url="http://localhost") as http:
            links = [
                part.partition('"')[0]
                for path in ("/", "/episodes")
                for part in (await http.get(path)).text.split('<td><a href="')[1:]
            ]
            text = "".join([(await http.get(link)).raise_for_status().text for link in links])
    assert all(words in text for words in ("blamed", "Masked match", "Be brief.", "It wrote /app/b"))


async def test_the_worlds_mean_the_same():
    then = json.loads(Path("world.json").read_text())
    assert only(json.loads(read_world("world.yaml")[0].stored), then) == then
    task = json.loads(Path("search.tasks.jsonl").read_text().splitlines()[0])
    async with aw_bridge.open_world("search.yaml", model=ScriptedModel()) as world:
        episode = await world.start(task["id"])
        steps = [await episode.call("search", call["tool"], call["arguments"]) for call in task["solution"]["calls"]]
        assert {(step.source, step.is_error) for step in steps} == {("state", False)}
        assert (await episode.finish(task["solution"]["answer"])).passed


async def test_the_replay_file_fails_as_it_did():
    [file] = Path().glob("*.replay.json")
    report = await aw_bridge.replay(file, retrying)
    assert (report.as_recorded, report.passed, len(report.steps)) == (True, False, 3)


@releases_with("support")
async def test_a_conversation_replays_and_its_baseline_is_its_run():
    report = await aw_bridge.replay("support/refund.replay.json", saying(*REFUNDING))
    assert (report.as_recorded, report.passed, len(report.utterances)) == (True, True, 6)
    comparison = aw_bridge.compare("support/baseline.json", "support", store="episodes.db")
    assert [task.change for task in comparison.tasks] == ["same"] * 4


@releases_with("learnt")
def test_a_learnt_world_answers_as_it_did():
    then = json.loads(Path("learnt/answers.json").read_text())
    assert json.loads(json.dumps(answers_of(Path("learnt/world.yaml"), *then["calls"]))) == then["answers"]
    assert then["answers"][0][0] != HANDED_ON


@releases_with("generated")
async def test_generating_tasks_resumes():
    before = (tasks := Path("generated/world.generated.jsonl")).read_text().splitlines()
    await generate(author(varied), "generated/shop.json", n=3, output="generated/world.yaml", resume=True)
    assert tasks.read_text().splitlines()[:-1] == before


@releases_with("trained")
def test_a_training_folder_is_read():
    then = json.loads((log := Path("trained/training.json")).read_text())
    assert only(read_record(log, TrainingReport).model_dump(mode="json"), then) == then
    assert (format_of("trained").prompt, format_of("trained").max_tokens) == ("compact", 64)
