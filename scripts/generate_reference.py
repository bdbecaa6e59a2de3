"""Writes the references that come from the code. Run it with `make docs`; a test fails when they are out of date."""

import json
from collections.abc import Iterator
from pathlib import Path

import click
from schema_descriptions import Described
from world_reference import world_reference

from aw_bridge.cli import cli
from aw_bridge.engine.world.world import World

EXIT_CODES = """\
## Exit codes

Of several that apply, the first in this table wins. The exception is `compare`, where 1 wins over 4.

| code | meaning |
| --- | --- |
| 2 | bad usage or input, including a store that can't be used and a server that the world lacks |
| 4 | the simulator failed: a model is down, nothing could be scored or generated, or `model check` found a problem; \
a run in `compare` lacks episodes |
| 5 | a token or cost budget ran out |
| 3 | `replay`: the agent left the recording |
| 1 | an episode did not pass; `stress` blamed a fault, or a control episode failed; \
`run` or `fidelity` is below `--min`; `compare` found something worse; `generate tasks` got too few |
| 0, 70, 130 | fine; a bug in aw-bridge; interrupted |
"""


def _sections(command: click.Command, context: click.Context) -> Iterator[str]:
    if isinstance(command, click.Group):
        for name, child in command.commands.items():
            yield from _sections(child, click.Context(child, context, name, **child.context_settings))
    else:
        yield f"## {context.command_path}\n\n```text\n{command.get_help(context)}\n```\n"


def generated() -> dict[str, str]:
    intro = (
        "# Commands\n\n<!-- Written by `make docs`. -->\n\nOptions follow the command. A flag beats the environment, "
        "which beats the world file. With `--json`, stdout holds one JSON document; logs always go to stderr.\n\n"
        "[`aw-bridge completion`](#aw-bridge-completion) sets up bash, zsh and fish.\n"
    )
    root = click.Context(cli, info_name="aw-bridge", terminal_width=110, **cli.context_settings)
    schema = {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        **World.model_json_schema(schema_generator=Described),
    }
    return {
        "reference/commands.md": "\n".join([intro, EXIT_CODES, *_sections(cli, root)]),
        "reference/world-reference.md": world_reference(),
        "world.schema.json": json.dumps(schema, indent=2) + "\n",
    }


if __name__ == "__main__":
    for name, text in generated().items():
        (Path(__file__).parents[1] / "docs" / name).write_text(text)
