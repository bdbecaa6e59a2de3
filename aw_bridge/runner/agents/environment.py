"""What every agent that is a command is started with, and the words for how it ended."""

import os
import signal
from collections.abc import Mapping
from contextlib import suppress

from aw_bridge.runner.agents.command import AgentCommand
from aw_bridge.runner.agents.config_files import AgentConfigFiles
from aw_bridge.util.errors import InputError
from aw_bridge.util.values import JSON
from aw_bridge.wiring.options import API_KEY, JUDGE_API_KEY, TEACHER_API_KEY, TOKEN, USER_API_KEY
from aw_bridge_servers.agent.host import Host
from aw_bridge_servers.gateway.routes import POLICY_API_KEY
from aw_bridge_servers.hook.environment import hooked

_KEYS = (API_KEY, JUDGE_API_KEY, USER_API_KEY, TEACHER_API_KEY, POLICY_API_KEY, TOKEN)
_NOT_INHERITED = (*_KEYS, "AW_BRIDGE_TASK", "AW_BRIDGE_CONFIG")


def agent_environment(host: Host, link: JSON, own: Mapping[str, str]) -> tuple[dict[str, str], dict[str, str]]:
    """Return an agent's whole environment, with its `own` variables, and the part that redirects its connections."""
    inherited = {name: value for name, value in os.environ.items() if name not in _NOT_INHERITED} | dict(own)
    added = hooked(inherited, link) | host.gateway.routes.variables(link["gateway"])
    # Unbuffered, or what an agent printed would be lost when it is stopped.
    return {"PYTHONUNBUFFERED": "1", **inherited, **added}, added


def with_files(
    command: AgentCommand, prompt: str, files: AgentConfigFiles | None, episode: str
) -> tuple[AgentCommand, dict[str, str]]:
    """Return a command with its placeholders filled in, and the variables that have the same values."""
    values, variables = {"task": prompt}, {} if command.resident else {"AW_BRIDGE_TASK": prompt}
    if files:
        values["config"] = variables["AW_BRIDGE_CONFIG"] = str(files.config(episode))
        values |= {f"server:{name}": str(files.program(episode, name)) for name in command.servers}
    return command.filled(values.__getitem__), variables


def lost_hook_error(variable: str) -> InputError:
    return InputError(
        f"The agent was stopped as it started, since a script replaced {variable}, and without the hook it would reach "
        f"its real servers. Set that before `aw-bridge` instead, or keep ${variable} in it."
    )


def exit_text(code: int) -> str | None:
    """Say how a process ended, unless it ended well."""
    with suppress(ValueError):
        return f"it was killed by {signal.Signals(-code).name}"
    return f"it exited with code {code}" if code else None
