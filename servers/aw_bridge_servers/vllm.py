"""The command that starts vLLM with the flags that a world model needs."""

import os
import shutil
import sysconfig
from collections.abc import Sequence

from aw_bridge.engine.domain import agentworld
from aw_bridge.util.errors import InputError, install_command


def vllm_arguments(model: str, host: str, port: int, extra: Sequence[str]) -> list[str]:
    """Return the arguments of the `vllm` command. A flag in `extra` replaces the default for it."""
    defaults: dict[str, list[str]] = {"--host": [host], "--port": [str(port)], "--enable-prompt-tokens-details": []}
    if agentworld.is_agentworld(model):
        defaults |= {
            "--max-model-len": [str(agentworld.CONTEXT_LENGTH)],
            "--reasoning-parser": ["qwen3"],
            "--language-model-only": [],  # vLLM fails to load this model without it
            "--tensor-parallel-size": ["4"],
        }
    if model == agentworld.MODEL_NAME:
        defaults["--trust-remote-code"] = []  # for the publisher's own repository, not for any look-alike
    given = {argument.partition("=")[0].replace("_", "-") for argument in extra}
    if "-tp" in given:
        given.add("--tensor-parallel-size")
    flags = [word for flag, values in defaults.items() if flag not in given for word in (flag, *values)]
    return ["serve", model, *flags, *extra]


def vllm_program() -> str:
    """Return the path of the `vllm` program. Raises InputError if it is not installed."""
    program = shutil.which("vllm", path=sysconfig.get_path("scripts")) or shutil.which("vllm")
    if program is None:
        raise InputError(f"vLLM is not installed. Run: {install_command('vllm')}")
    return program


def vllm_environment(api_key: str | None) -> dict[str, str]:
    """Return the environment for vLLM, with usage reports off unless the user turned them on.

    The key goes here and not in a flag, which any user of the machine could read.
    """
    return {"VLLM_NO_USAGE_STATS": "1", **os.environ} | ({"VLLM_API_KEY": api_key} if api_key else {})
