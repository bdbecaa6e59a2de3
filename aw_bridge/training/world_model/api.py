"""`train world` and `train warmup`, for programs and for the commands."""

import os
from collections.abc import Callable, Mapping
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Any, Literal

from aw_bridge.engine.scoring.judge import Judge
from aw_bridge.models.model import Model
from aw_bridge.models.settings import ModelSettings
from aw_bridge.runner import defaults
from aw_bridge.runner.api import listed
from aw_bridge.training.world_model.config import STAGES, WorldTrainingConfig
from aw_bridge.training.world_model.report import WorldTrainingReport
from aw_bridge.training.world_model.sources import Source
from aw_bridge.training.world_model.teacher import Teacher
from aw_bridge.training.world_model.training import News, WorldTraining
from aw_bridge.util.errors import InputError, require_extra
from aw_bridge.wiring.models import model_for
from aw_bridge.wiring.opening import StrPath, read_world
from aw_bridge.wiring.options import JUDGE, JUDGE_API_KEY, JUDGE_URL, TEACHER_API_KEY, Options, checked_url, variable
from aw_bridge_servers.embedded import discovery
from aw_bridge_servers.gateway.routes import Routes

_DEFAULT_WORLD = Path("world.yaml")


async def train_world(*, base: StrPath, output: StrPath, **flags: Any) -> WorldTrainingReport:
    """Train `base` to predict the observations of recorded episodes, and write the result to the folder `output`.

    The other arguments act like the flags of `aw-bridge train world`. `judge` and `teacher` may also be a `Model`.
    `on_progress` is given each piece of news, in the trainer's thread. If this is cancelled or raises, `resume=True`
    goes on from the last step.
    """
    return await _train("world", base, Path(output), **flags)


async def train_warmup(*, policy: StrPath, output: StrPath, **flags: Any) -> WorldTrainingReport:
    """The `rl` stage of `train_world`, on an agent's model. `train_agent` takes `output` as its policy."""
    for name in {"stages", "teacher", "teacher_url", "teacher_tries"} & flags.keys():
        raise TypeError(f"train_warmup() got an unexpected keyword argument {name!r}")
    return await _train("warmup", policy, Path(output), stages=["rl"], **flags)


async def _train(
    command: Literal["world", "warmup"],
    base: StrPath,
    output: Path,
    *,
    world: StrPath | Mapping[str, Any] | None = None,
    data: StrPath | None = None,
    simulated: bool = False,
    store: StrPath | None = None,
    judge: str | Model | None = None,
    judge_url: str | None = None,
    teacher: str | Model | None = None,
    teacher_url: str | None = None,
    sampler_url: str | None = None,
    model_timeout: str | None = None,
    jobs: int = defaults.JOBS,
    seed: int | None = None,
    resume: bool = False,
    on_progress: Callable[[News], object] | None = None,
    **own: Any,
) -> WorldTrainingReport:
    require_extra("train", "trl", "peft", "datasets", *discovery.MODULES)
    own |= {"stages": listed(own.get("stages") or STAGES), "report_to": listed(own.get("report_to", ()))}
    own["chat_template"] = own.get("chat_template") and os.fspath(own["chat_template"])
    recipe = WorldTrainingConfig(discovery.LocalModel.named(os.fspath(base)).source, **own)
    if jobs < 1:
        raise InputError(f"`jobs` must be above 0, not {jobs}.")
    if Path(recipe.base).is_absolute() and Path(recipe.base) == output.resolve():
        raise InputError(f"{output} is the model that is to be trained. Name another folder for the result.")
    if data and (world or simulated):
        raise InputError("--data takes the place of the store, so --world and --simulated don't go with it.")
    tell = on_progress or (lambda _: None)
    if not data and world is None and _DEFAULT_WORLD.exists():
        world = _DEFAULT_WORLD
        tell(f"Prompts are built with {world}. --world names another.")
    loaded = None if world is None else read_world(world)[0]
    options = Options.in_force(store=store, model_timeout=model_timeout)
    async with AsyncExitStack() as closing:
        judge, judge_url = judge or variable(JUDGE), judge_url or variable(JUDGE_URL)
        its_judge = loaded.judge if loaded else ModelSettings()
        judging = model_for("judge", judge, judge_url, JUDGE_API_KEY, its_judge, options, closing)
        teaching = model_for("teacher", teacher, teacher_url, TEACHER_API_KEY, ModelSettings(), options, closing)
        if teaching and "sft" not in recipe.stages:
            raise InputError("A teacher is for the stage sft. Add --stage sft, or leave --teacher out.")
        training = WorldTraining(
            command,
            recipe,
            Source(options.store_path, loaded, os.fspath(data) if data else None, simulated),
            output,
            seed,
            resume,
            Judge(judging[0], judging[1], None) if judging else None,
            Teacher(teaching[0], teaching[1], recipe, jobs) if teaching else None,
            Routes(os.environ, {}, sampler_url and checked_url(sampler_url, add_version=True)),
            jobs,
            tell,
        )
        return await training.run()
