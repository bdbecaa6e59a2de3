"""aw-bridge puts a language world model behind MCP, so that existing agents run against simulated tools."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from aw_bridge.authoring.generate.search.api import WorldGenerationReport, generate_world
    from aw_bridge.authoring.generate.tasks.api import TaskGenerationReport, generate_tasks
    from aw_bridge.engine.episodes.episode import Episode
    from aw_bridge.engine.episodes.simulator import Simulator
    from aw_bridge.engine.log.model_calls import ModelCall
    from aw_bridge.engine.log.steps import Step, Summary
    from aw_bridge.engine.log.token_rows import TokenRow
    from aw_bridge.evaluation.fidelity.api import fidelity
    from aw_bridge.evaluation.fidelity.report import FidelityReport
    from aw_bridge.evaluation.replay.api import replay
    from aw_bridge.evaluation.replay.report import ReplayReport
    from aw_bridge.evaluation.stress.api import stress
    from aw_bridge.evaluation.stress.report import StressReport
    from aw_bridge.models.model import Model, Reply, Request
    from aw_bridge.runner.agents.function import Assignment
    from aw_bridge.runner.api import run
    from aw_bridge.runner.report import Report
    from aw_bridge.runner.rollouts.api import rollout
    from aw_bridge.runner.rollouts.collector import Rollout
    from aw_bridge.training.agent.api import train_agent
    from aw_bridge.training.common.report import TrainingReport
    from aw_bridge.training.world_model.api import train_warmup, train_world
    from aw_bridge.training.world_model.report import WorldTrainingReport
    from aw_bridge.util.errors import BridgeError, BudgetError, InputError, ModelError, StoreError
    from aw_bridge.wiring.opening import open_world

__all__ = [
    "Assignment",
    "BridgeError",
    "BudgetError",
    "Episode",
    "FidelityReport",
    "InputError",
    "Model",
    "ModelCall",
    "ModelError",
    "ReplayReport",
    "Reply",
    "Report",
    "Request",
    "Rollout",
    "Simulator",
    "Step",
    "StoreError",
    "StressReport",
    "Summary",
    "TaskGenerationReport",
    "TokenRow",
    "TrainingReport",
    "WorldGenerationReport",
    "WorldTrainingReport",
    "fidelity",
    "generate_tasks",
    "generate_world",
    "open_world",
    "replay",
    "rollout",
    "run",
    "stress",
    "train_agent",
    "train_warmup",
    "train_world",
]

_MODULES = {
    "engine.episodes.episode": ("Episode",),
    "util.errors": ("BridgeError", "BudgetError", "InputError", "ModelError", "StoreError"),
    "engine.log.model_calls": ("ModelCall",),
    "engine.episodes.simulator": ("Simulator",),
    "engine.log.steps": ("Step", "Summary"),
    "engine.log.token_rows": ("TokenRow",),
    "models.model": ("Model", "Reply", "Request"),
    "evaluation.fidelity.api": ("fidelity",),
    "evaluation.fidelity.report": ("FidelityReport",),
    "authoring.generate.search.api": ("WorldGenerationReport", "generate_world"),
    "authoring.generate.tasks.api": ("TaskGenerationReport", "generate_tasks"),
    "wiring.opening": ("open_world",),
    "evaluation.replay.api": ("replay",),
    "evaluation.replay.report": ("ReplayReport",),
    "runner.rollouts.api": ("rollout",),
    "runner.rollouts.collector": ("Rollout",),
    "runner.api": ("run",),
    "runner.agents.function": ("Assignment",),
    "runner.report": ("Report",),
    "evaluation.stress.api": ("stress",),
    "evaluation.stress.report": ("StressReport",),
    "training.agent.api": ("train_agent",),
    "training.common.report": ("TrainingReport",),
    "training.world_model.api": ("train_warmup", "train_world"),
    "training.world_model.report": ("WorldTrainingReport",),
}


def __getattr__(name: str) -> object:
    for module, names in _MODULES.items():
        if name in names:
            return getattr(importlib.import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
