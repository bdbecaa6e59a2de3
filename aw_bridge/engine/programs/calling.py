"""Answers a tool call with a program: builds the function's arguments, and turns its value into an MCP result."""

from collections.abc import Callable
from typing import Any

from aw_bridge.engine.log.blocks import broken_block
from aw_bridge.engine.log.steps import error_result, text_result
from aw_bridge.engine.programs import sandbox
from aw_bridge.engine.results.comparing import shown
from aw_bridge.engine.results.reading import is_mcp_result, plain_structures, without_null_text
from aw_bridge.engine.results.result_format import ResultFormat
from aw_bridge.engine.state.known import Known
from aw_bridge.engine.world.call import Call
from aw_bridge.engine.world.program_outline import Function, python_name
from aw_bridge.engine.world.server import Program, Server
from aw_bridge.util.errors import UnknownError
from aw_bridge.util.values import JSON, as_mapping, clean, clean_text, to_json


def answer(call: Call, program: Program, new_draft: Callable[[], Known]) -> tuple[JSON, Known]:
    """Run the tool's function, and return the result and the draft that holds the call's changes.

    Raises UnknownError if the model is needed.
    """
    function = program.outline.functions[python_name(call.tool.name)]
    if not function.is_learnt:
        return _run(call, program, function, new_draft)
    if not _is_familiar(call, function):
        raise UnknownError("the call's arguments are not those that the function was learnt from")
    try:
        return _run(call, program, function, new_draft)
    except sandbox.ProgramError as error:
        raise UnknownError(str(error)) from None


def _is_familiar(call: Call, function: Function) -> bool:
    """Whether a call gives every argument that the function needs, and none that it would ignore."""
    declared = as_mapping(call.tool.input_schema.get("properties"))
    defaults = {name: as_mapping(schema).get("default") for name, schema in declared.items()}
    given = {python_name(name) for name, value in call.arguments.items() if value not in (None, defaults.get(name))}
    present = {python_name(name) for name, value in (defaults | call.arguments).items() if value is not None}
    return present >= {*function.required} and (function.takes_any or given <= {*function.parameters})


def _run(call: Call, program: Program, function: Function, new_draft: Callable[[], Known]) -> tuple[JSON, Known]:
    name, known = python_name(call.tool.name), new_draft()
    drafts = [known]
    try:
        arguments = _function_arguments(call, function)
        value = sandbox.run(program, name, arguments, lambda: (drafts.pop() if drafts else new_draft()).records)
    except sandbox.CallFailedError as failure:
        unchanged = new_draft()
        unchanged.records.exactness, unchanged.records.looked_up = known.records.exactness, known.records.looked_up
        return error_result(clean_text(str(failure))), unchanged
    try:
        return without_null_text(call.tool, _to_result(call, known.server, clean(value))), known
    except ValueError as error:
        problem = f"{name} returned a value that can't be sent: {error}"
        raise sandbox.ProgramError(program, function.line, problem) from None


def _function_arguments(call: Call, function: Function) -> JSON:
    """Select the call's arguments that the function takes.

    If the function requires one that the call omits, it gets the schema's default, or None.
    """
    declared = as_mapping(call.tool.input_schema.get("properties"))
    defaults = {python_name(name): as_mapping(schema).get("default") for name, schema in declared.items()}
    given = {name: defaults.get(name) for name in function.required}
    for name, value in call.arguments.items():
        if type(value) is float and as_mapping(declared.get(name)).get("type") == "integer":
            value = int(value)  # JSON Schema takes 7.0 for an integer
        if python_name(name) in function.parameters:
            given[python_name(name)] = value
        elif function.takes_any:
            given[name] = value
    return given


def _to_result(call: Call, server: Server, value: Any) -> JSON:
    """Turn a function's return value into an MCP result. Raises ValueError if it can't be sent."""
    tool, result_format = call.tool, ResultFormat(server.examples, call.tool.name)
    if is_mcp_result(tool, value):
        if value.get("isError"):
            raise ValueError("it has isError. Call fail(text) instead, which also undoes the call's changes")
        result: JSON = {"content": [], **value, "isError": False}
        value, text = value.get("structuredContent"), shown(result)
    elif isinstance(value, list | None) and result_format.splits_lists:
        result, text = {"content": result_format.split(value or []), "isError": False}, to_json(value)
    else:
        if isinstance(value, dict) and (at := broken_block(value)) is not None:
            raise ValueError(f"content[{at}] is not a valid MCP block of its type")
        result = text_result(text := value if isinstance(value, str) else result_format.as_json(value))
    if tool.output_schema is None:
        if not result_format.sends_structured:
            return result
        candidates = [] if "structuredContent" in result else result_format.structured(text)
        if isinstance(value, dict):
            candidates.append(value)
        return result | {"structuredContent": candidates[0]} if candidates else result
    wrapped = [{key: value} for key in as_mapping(tool.output_schema.get("properties")) if key in ("result", "content")]
    candidates = [] if isinstance(value, str) or value is None else [value]
    if "structuredContent" not in result:
        candidates += [*result_format.structured(text), *wrapped, *plain_structures(tool, text)]
    for structured in candidates:
        if tool.output_validator.problem(structured) is None:
            return result | {"structuredContent": structured}
    problem = tool.output_validator.problem(candidates[0]) if candidates else f"it is {to_json(value)[:100]}"
    raise ValueError(f"it does not fit the tool's outputSchema ({problem})")
