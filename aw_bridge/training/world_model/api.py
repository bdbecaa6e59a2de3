"""The public functions `train_world` and `train_warmup`, which the commands of those names also call."""

import os
from collections.abc import Callable, Mapping
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Any, Literal

from aw_bridge.engine.scoring.judge import Judge
from aw_bridge.models.model import Model
from aw_bridge.models.settings import ModelSettings
from aw_bridge.runner import defaults
from aw_bridge.runner.api import as_list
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
    """Train a model to predict the observations of recorded episodes, so that it can serve as a world model.

    Args:
        base: The model to train: a name on the hub, or a folder.
        output: The folder for the checkpoints, the log and the trained model.
        **flags: The other flags of `aw-bridge train world`, with `stages` for `--stage`. `judge` and `teacher` may
            also be a `Model`. `on_progress` is called in the trainer's thread with the data's summary, each step, each
            fidelity score and each message. After a cancellation or an error, `resume=True` goes on from the last step.

    Examples:
        >>> report = await aw_bridge.train_world(base="HuggingFaceTB/SmolLM2-135M-Instruct", output="my-world-model")
        >>> print(report.fidelity[-1].masked_match)
    """
    return await _train("world", base, Path(output), **flags)


async def train_warmup(*, policy: StrPath, output: StrPath, **flags: Any) -> WorldTrainingReport:
    """Teach an agent's model to predict what its tools answer, as a warm-up for `train_agent`.

    This runs the `rl` stage of `train_world` on the agent's model.

    Args:
        policy: The agent's model: a name on the hub, or a folder.
        output: The folder for the checkpoints, the log and the trained model. Pass it to `train_agent` as `policy`.
        **flags: As for `train_world`, but without `stages` and the teacher's flags.

    Examples:
        >>> await aw_bridge.train_warmup(policy="Qwen/Qwen3-0.6B", output="warm")
        >>> report = await aw_bridge.train_agent("world.yaml", agent, policy="warm", output="trained")
    """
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
    **settings: Any,
) -> WorldTrainingReport:
    require_extra("train", "trl", "peft", "datasets", *discovery.MODULES)
    settings |= {
        "stages": as_list(settings.get("stages") or STAGES),
        "report_to": as_list(settings.get("report_to", ())),
    }
    settings["chat_template"] = settings.get("chat_template") and os.fspath(settings["chat_template"])
    config = WorldTrainingConfig(discovery.LocalModel.named(os.fspath(base)).source, **settings)
    if jobs < 1:
        raise InputError(f"`jobs` must be above 0, not {jobs}.")
    if Path(config.base).is_absolute() and Path(config.base) == output.resolve():
        raise InputError(f"{output} is the model that is to be trained. Name another folder for the result.")
    if data and (world or simulated):
        raise InputError("--data takes the place of the store, so --world and --simulated don't go with it.")
    notify = on_progress or (lambda _: None)
    if not data and world is None and _DEFAULT_WORLD.exists():
        world = _DEFAULT_WORLD
        notify(f"Prompts are built with {world}. --world names another.")
    loaded = None if world is None else read_world(world)[0]
    options = Options.in_force(store=store, model_timeout=model_timeout)
    async with AsyncExitStack() as stack:
        judge, judge_url = judge or variable(JUDGE), judge_url or variable(JUDGE_URL)
        judge_settings = loaded.judge if loaded else ModelSettings()
        judge_model = model_for("judge", judge, judge_url, JUDGE_API_KEY, judge_settings, options, stack)
        teacher_model = model_for("teacher", teacher, teacher_url, TEACHER_API_KEY, ModelSettings(), options, stack)
        if teacher_model and "sft" not in config.stages:
            raise InputError("A teacher is for the stage sft. Add --stage sft, or leave --teacher out.")
        training = WorldTraining(
            command,
            config,
            Source(options.store_path, loaded, os.fspath(data) if data else None, simulated),
            output,
            seed,
            resume,
            Judge(judge_model[0], judge_model[1], None) if judge_model else None,
            Teacher(teacher_model[0], teacher_model[1], config, jobs) if teacher_model else None,
            Routes(os.environ, {}, sampler_url and checked_url(sampler_url, add_version=True)),
            jobs,
            notify,
        )
        return await training.run()
