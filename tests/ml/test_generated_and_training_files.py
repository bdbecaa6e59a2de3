"""The files around a generated world and a trained model."""

from pathlib import Path

import pytest

import aw_bridge
from aw_bridge.evaluation.bench.rows import Row
from aw_bridge.models.settings import ModelSettings
from aw_bridge.training.world_model.from_rows import from_rows
from aw_bridge.util.errors import InputError, ModelError
from aw_bridge.wiring import models
from aw_bridge.wiring.prompt_format import format_of
from tests.support.worlds import write_json

pytestmark = pytest.mark.anyio


async def test_replacing_a_world_removes_the_tasks_that_were_generated_for_it():
    stale = [Path("w.generated.jsonl"), Path("w.proposals.jsonl")]
    for file in stale:
        file.write_text("{}\n")
    with pytest.raises(InputError, match="already exists"):
        await aw_bridge.generate_world("w.yaml", rows=20)
    await aw_bridge.generate_world("w.yaml", rows=20, force=True)
    assert not any(file.exists() for file in stale)


async def test_an_exact_search_world_announces_the_stand_in_only_when_it_is_asked(caplog, monkeypatch):
    async def refuse(*request):
        raise ModelError("not started")

    monkeypatch.setattr(models.Embedded, "send", refuse)
    await aw_bridge.generate_world("w.yaml", rows=20, exact=True)
    async with aw_bridge.open_world("w.yaml") as world:
        await (await world.start()).call("search", "web_search", {"query": "year"})
    assert "is configured" not in caplog.text
    with pytest.raises(ModelError):
        await aw_bridge.generate_tasks("w.yaml", n=1, output="w.yaml")
    assert caplog.text.count("No model is configured") == 1


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"prompt": ["a", "b"], "response": ["1", "2"], "current_prompt": "b"}, "has 2 turns. Add `turn_idx`"),
        ({"messages": []}, "the row has no `prompt`"),
    ],
)
def test_a_row_that_does_not_say_what_to_predict_is_refused(row, message):
    with pytest.raises(InputError, match=f"rows.jsonl:1: .*{message}"):
        from_rows([Row(row, "rows.jsonl:1")], ModelSettings())


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({}, "the key 'prompt' is missing"),
        ({"prompt": "Full"}, "prompt: Input should be 'full' or 'compact'"),
        ({"version": "1", "prompt": "full"}, "version: Input should be 1"),
        ({"version": 2}, "a newer aw-bridge wrote it"),
    ],
)
def test_a_bad_prompt_format_names_its_key(values, message):
    write_json("world_model.json", values)
    with pytest.raises(InputError, match=message):
        format_of(".")
