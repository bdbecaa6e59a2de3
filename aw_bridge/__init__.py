"""aw-bridge puts a language world model behind MCP, so that existing agents run against simulated tools."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from aw_bridge.engine.episode import Episode
    from aw_bridge.engine.errors import BridgeError, BudgetError, InputError, ModelError, StoreError
    from aw_bridge.engine.model_calls import ModelCall
    from aw_bridge.engine.simulator import Simulator
    from aw_bridge.engine.steps import Step, Summary
    from aw_bridge.engine.token_rows import TokenRow
    from aw_bridge.engine.world_model.backend import Model, Reply, Request
    from aw_bridge.workflows.fidelity.measuring import fidelity
    from aw_bridge.workflows.fidelity.report import FidelityReport
    from aw_bridge.workflows.generating.search.api import WorldGenerationReport, generate_world
    from aw_bridge.workflows.generating.tasks.api import TaskGenerationReport, generate_tasks
    from aw_bridge.workflows.opening import open_world
    from aw_bridge.workflows.replaying.api import replay
    from aw_bridge.workflows.replaying.replayer import ReplayReport
    from aw_bridge.workflows.rollouts.api import rollout
    from aw_bridge.workflows.rollouts.collector import Rollout
    from aw_bridge.workflows.running.api import run
    from aw_bridge.workflows.running.assignment import Assignment
    from aw_bridge.workflows.running.report import Report
    from aw_bridge.workflows.stressing.api import stress
    from aw_bridge.workflows.stressing.report import StressReport
    from aw_bridge.workflows.training.api import train_agent
    from aw_bridge.workflows.training.report import TrainingReport
    from aw_bridge.workflows.world_training.api import train_warmup, train_world
    from aw_bridge.workflows.world_training.report import WorldTrainingReport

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
    "engine.episode": ("Episode",),
    "engine.errors": ("BridgeError", "BudgetError", "InputError", "ModelError", "StoreError"),
    "engine.model_calls": ("ModelCall",),
    "engine.simulator": ("Simulator",),
    "engine.steps": ("Step", "Summary"),
    "engine.token_rows": ("TokenRow",),
    "workflows.rollouts.api": ("rollout",),
    "workflows.rollouts.collector": ("Rollout",),
    "workflows.training.api": ("train_agent",),
    "workflows.training.report": ("TrainingReport",),
    "workflows.world_training.api": ("train_warmup", "train_world"),
    "workflows.world_training.report": ("WorldTrainingReport",),
    "engine.world_model.backend": ("Model", "Reply", "Request"),
    "workflows.fidelity.measuring": ("fidelity",),
    "workflows.fidelity.report": ("FidelityReport",),
    "workflows.generating.search.api": ("WorldGenerationReport", "generate_world"),
    "workflows.generating.tasks.api": ("TaskGenerationReport", "generate_tasks"),
    "workflows.opening": ("open_world",),
    "workflows.replaying.api": ("replay",),
    "workflows.replaying.replayer": ("ReplayReport",),
    "workflows.stressing.api": ("stress",),
    "workflows.stressing.report": ("StressReport",),
    "workflows.running.api": ("run",),
    "workflows.running.assignment": ("Assignment",),
    "workflows.running.report": ("Report",),
}


def __getattr__(name: str) -> object:
    for module, names in _MODULES.items():
        if name in names:
            return getattr(importlib.import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
