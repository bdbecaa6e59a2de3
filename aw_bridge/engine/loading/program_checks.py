"""Finding the problems in a program that can be seen when its world is loaded."""

import logging
from collections.abc import Callable

from aw_bridge.engine.records.records import Records
from aw_bridge.engine.world.program_outline import python_name
from aw_bridge.engine.world.server import Program, Server
from aw_bridge.util.errors import InputError, UnknownError, suggest
from aw_bridge.util.values import as_mapping

logger = logging.getLogger(__name__)


def check_syntax(program: Program) -> None:
    """Raise InputError if the program is not valid Python."""
    try:
        _ = program.outline
    except SyntaxError as error:
        raise InputError(f"{program.file}:{error.lineno or 1}: the program is not valid Python: {error.msg}.") from None
    except (ValueError, RecursionError, MemoryError) as error:
        raise InputError(
            f"{program.file}:1: the program can't be read: {error or 'it is nested too deeply'}."
        ) from None


def check_program(program: Program, server: Server, new_draft: Callable[[], Records]) -> None:
    """Raise InputError if the program does not fit the server's tools, or if its top level fails.

    The top level is run in the sandbox, which supports only a subset of Python.
    """
    from aw_bridge.engine.programs import sandbox  # a world with no program need not load it

    outline, tools = program.outline, {python_name(tool.name): tool for tool in server.tools}
    if len(tools) < len(server.tools):
        for tool in server.tools:
            if (other := tools[name := python_name(tool.name)]) is not tool and name in outline.functions:
                raise InputError(
                    f"{program.file}:{outline.functions[name].line}: {name} would answer both {tool.name!r} and "
                    f"{other.name!r}. Leave it out, so that the model answers them."
                )
    if not outline.functions:
        logger.warning("%s has no function, so the model answers every tool.", program.file)
    for name, function in outline.functions.items():
        place = f"{program.file}:{function.line}"
        if name not in tools:
            if name not in outline.names and not name.startswith("_"):
                logger.warning(
                    "%s: %s is no tool of the server, and is never called. %s", place, name, suggest(name, tools)
                )
            continue
        if function.is_async:
            raise InputError(f"{place}: a tool's function can't be async. Write `def {name}`.")
        declared = [python_name(key) for key in as_mapping(tools[name].input_schema.get("properties"))]
        if declared and (unknown := [key for key in function.required if key not in declared]):
            raise InputError(
                f"{place}: the tool {name} has no argument {unknown[0]!r}. {suggest(unknown[0], declared)}"
            )
    try:
        sandbox.run(program, None, {}, new_draft)
    except sandbox.ProgramError as error:
        raise InputError(f"{error}.") from None
    except (UnknownError, sandbox.CallFailedError):
        pass  # its top level reads rows that only an episode has
