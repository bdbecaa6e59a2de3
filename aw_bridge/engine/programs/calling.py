"""Answering a call with its tool's function: the arguments that it gets, and the result that its value becomes."""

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
from aw_bridge.engine.world.world import Program, Server
from aw_bridge.util.values import JSON, as_mapping, clean, clean_text, to_json


def answer(call: Call, program: Program, new_draft: Callable[[], Known]) -> tuple[JSON, Known]:
    """The result, and the draft that has the call's changes. Raises UnknownError where the model is needed."""
    name, known = python_name(call.tool.name), new_draft()
    function, drafts = program.outline.functions[name], [known]
    try:
        value = sandbox.run(
            program, name, _arguments(call, function), lambda: (drafts.pop() if drafts else new_draft()).records
        )
    except sandbox.CallFailedError as failure:
        unchanged = new_draft()
        unchanged.records.exactness, unchanged.records.looked_up = known.records.exactness, known.records.looked_up
        return error_result(clean_text(str(failure))), unchanged
    try:
        return without_null_text(call.tool, _result(call, known.server, clean(value))), known
    except ValueError as error:
        raise sandbox.ProgramError(
            program, function.line, f"{name} returned a value that can't be sent: {error}"
        ) from None


def _arguments(call: Call, function: Function) -> JSON:
    """Those that the function takes. An optional one that it needs is the schema's default, or None."""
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


def _result(call: Call, server: Server, value: Any) -> JSON:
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
        made = (
            []
            if "structuredContent" in result or not result_format.sends_structured
            else result_format.structured(text)
        )
        made += [value] if isinstance(value, dict) and result_format.sends_structured else []
        return result | {"structuredContent": made[0]} if made else result
    wrapped = [{key: value} for key in as_mapping(tool.output_schema.get("properties")) if key in ("result", "content")]
    own = [] if isinstance(value, str) or value is None else [value]
    candidates = (
        own
        if "structuredContent" in result
        else [*own, *result_format.structured(text), *wrapped, *plain_structures(tool, text)]
    )
    for structured in candidates:
        if tool.output_validator.problem(structured) is None:
            return result | {"structuredContent": structured}
    problem = tool.output_validator.problem(candidates[0]) if candidates else f"it is {to_json(value)[:100]}"
    raise ValueError(f"it does not fit the tool's outputSchema ({problem})")
