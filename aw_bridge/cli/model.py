"""The `model serve` and `model check` commands."""

import os
import shlex
from pathlib import Path
from typing import Any

import click

from aw_bridge.cli import options
from aw_bridge.cli.output import say, say_json, warn
from aw_bridge.util.errors import InputError, ModelError, is_installed


@click.group()
def model() -> None:
    """Start a world model, or test one."""


@model.command(context_settings={"ignore_unknown_options": True})
@click.option(
    "--model",
    "name",
    metavar="NAME",
    help="local:HUB_NAME_OR_FOLDER for the embedded model; any other name starts vLLM. "
    "[env: AW_BRIDGE_MODEL; default: Qwen-AgentWorld if vLLM is installed, else the small embedded model]",
)
@options.host
@options.port(8000)
@click.option("--dry-run", is_flag=True, help="Print the vLLM command instead of running it.")
@click.argument("vllm_flags", nargs=-1, type=click.UNPROCESSED, metavar="[-- VLLM_FLAG...]")
def serve(name: str | None, host: str, port: int, dry_run: bool, vllm_flags: tuple[str, ...]) -> None:
    """Serve a world model in the foreground. If AW_BRIDGE_API_KEY is set, clients must send it.

    Example: aw-bridge model serve --model Qwen/Qwen-AgentWorld-35B-A3B -- --tensor-parallel-size 8
    """
    import anyio

    from aw_bridge.engine.domain import agentworld
    from aw_bridge.models import litellm
    from aw_bridge.wiring.models import stand_in
    from aw_bridge.wiring.options import Options
    from aw_bridge_servers import vllm
    from aw_bridge_servers.embedded import discovery

    resolved = Options.in_force(model=name)
    wants_vllm = dry_run or vllm_flags or is_installed("vllm")
    name = resolved.model or (agentworld.MODEL_NAME if wants_vllm else stand_in())
    if name.startswith(litellm.PREFIX):
        raise InputError(f"{name} is hosted by its provider, so there is nothing to start.")
    if name.startswith(discovery.PREFIX):
        from aw_bridge_servers.embedded.foreground import serve_in_foreground

        if vllm_flags or dry_run:
            raise click.UsageError(f"{'--dry-run' if dry_run else vllm_flags[0]} is for vLLM, and {name} is embedded.")
        anyio.run(serve_in_foreground, discovery.LocalModel.named(name), host, port, resolved.api_key())
        return
    arguments = vllm.vllm_arguments(name, host, port, vllm_flags)
    (say if dry_run else warn)(shlex.join(["vllm", *arguments]))
    if not dry_run:
        program = vllm.vllm_program()
        os.execve(program, [program, *arguments], vllm.vllm_environment(resolved.api_key()))


@model.command()
@click.argument("world", required=False, type=options.PATH)
@options.model_options
@options.as_json
def check(world: Path | None, as_json: bool, **flags: Any) -> int:
    """Test the model and say what is wrong. Exits with 4 on a problem.

    With WORLD, it uses that world's model settings, and checks that the world fits the model's context.

    Example: aw-bridge model check --base-url http://127.0.0.1:8000/v1
    """
    import anyio

    from aw_bridge.models.settings import ModelSettings
    from aw_bridge.wiring.model_check import Finding, check_servers
    from aw_bridge.wiring.models import choose_model
    from aw_bridge.wiring.opening import read_world
    from aw_bridge.wiring.options import Options

    loaded = read_world(world)[0] if world else None
    resolved = Options.in_force(**flags)
    settings = resolved.model_settings(loaded.model if loaded else ModelSettings())
    findings: list[Finding] = []

    async def run() -> str:
        world_model = choose_model(settings, resolved.api_key())
        try:
            async for finding in check_servers(world_model, settings, loaded):
                findings.append(finding)
                if not as_json:
                    say(f"{finding.level:<8} {finding.topic:<10} {finding.detail}")
        finally:
            await world_model.aclose()
        return world_model.name

    name = anyio.run(run)
    ok = all(finding.level != "problem" for finding in findings)
    if as_json:
        say_json({"model": name, "ok": ok, "findings": [finding._asdict() for finding in findings]})
    return 0 if ok else ModelError.exit_code
