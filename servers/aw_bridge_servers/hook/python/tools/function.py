"""A function tool, whatever its framework: what the run is told of it, and what its framework gets from a step."""

from __future__ import annotations

import re
from contextlib import suppress
from functools import cached_property
from typing import Any, Callable, Sequence

from ..imports import around
from ..link import current, unknown_frameworks
from .question import Question, steering_problem
from .source import Source
from .steering import cached_steering_of, only_steers, steering_of
from .values import ReturnType, return_annotation, text_of
from .versions import Framework

_FRAMEWORK_CODE = ("langchain", "langgraph", "google.adk.", "pydantic_ai.")
_MCP_ADAPTERS = ("langchain.mcp", "langchain_mcp_adapters")
_STEERING_CODE = (
    "langchain.agents.middleware.todo",
    "langchain.agents.middleware.tool_search",
    "langgraph_supervisor",
    "langgraph_swarm",
    "google.adk.tools.exit_loop_tool",
    "google.adk.tools.transfer_to_agent_tool",
)
_JSON_WRITERS = {"dumps", "model_dump_json", "to_json"}
_NAMED_EXCEPTION = re.compile(r"(?:Error: )?([A-Z]\w*): (.*)", re.DOTALL)


class Function:
    """One tool of an agent. `code` is the Python function that would run."""

    def __init__(
        self, framework: Framework, name: str, description: str | None, schema: dict[str, Any], code: Any
    ) -> None:
        self.framework, self.name, self.description, self.schema = framework, name, description or "", schema
        self.code, self.source = code, Source.undecorated(code)
        module = str(getattr(self.source.function, "__module__", ""))
        self.is_adapter = module.startswith(_MCP_ADAPTERS)
        # An adapter makes all its tools from one function, whereas a decorator names a tool after its function.
        is_named_after_its_code = self.source.code is not None and self.source.code.co_name == name
        self.is_surely_a_function = is_named_after_its_code and not module.startswith(_FRAMEWORK_CODE)
        self.only_steers = module.startswith(_STEERING_CODE) or only_steers(self.source, schema.get("properties", ()))
        self.obstacle: str | None = None
        """Why it can't be simulated, as the end of a sentence."""
        annotation = return_annotation(self.source.function)
        self.returns = ReturnType(str if annotation is Any and self.source.names & _JSON_WRITERS else annotation)
        self.exceptions: Sequence[type[Exception]] = ()
        """The framework's exceptions by which a tool tells the model of an error."""
        self.usual_exception: type[Exception] = RuntimeError

    @cached_property
    def lost_steering(self) -> str | None:
        """Why simulating this call may send the agent another way, as the end of a sentence, or None."""
        return steering_problem(cached_steering_of(self.code))

    def likely_lost_steering(self) -> str | None:
        """Return the `lost_steering` that the code shows before any call."""
        if self.is_adapter:
            return None
        kinds, outer = steering_of(self.code), Source(self.code)
        if "interrupt" in kinds and outer.body:
            return Question(outer, self.schema.get("properties", ())).problem
        return steering_problem(kinds)

    @cached_property
    def facts(self) -> dict[str, Any]:
        """What the run needs to know to decide whether the function runs."""
        listing = {"name": self.name, "description": self.description, "inputSchema": self.schema}
        if self.returns.output_schema:
            listing["outputSchema"] = self.returns.output_schema
        unknown = unknown_frameworks.get(self.framework.distribution)
        return {
            "listing": listing,
            "is_adapter": self.is_adapter,
            "is_surely_a_function": self.is_surely_a_function,
            "makes_command": "Command" in self.source.names,
            "only_steers": self.only_steers,
            "obstacle": self.obstacle or (unknown and f"it comes from {unknown}"),
        }

    def value_of(self, step: dict[str, Any]) -> Any:
        """Return what the function would have returned for this step, or raise what it would have raised."""
        result, is_real = step["result"], step["source"] == "real"
        if not result.get("isError"):
            return self.returns.value_of(result, is_predicted=step["source"] in ("model", "cache"))
        text = text_of(result)
        if (named := self._exception_in(text, is_sure=is_real and not step["fault"])) is not None:
            raise named
        is_refusal = not (step["fault"] or is_real or step["source"] == "simulator_error")
        if self.source.catches_everything or (is_refusal and not self.source.may_raise):
            for value in self.returns.error_value(text):
                return value
        mentioned = (kind for kind in self.exceptions if kind.__name__ in self.source.names)
        raise next(mentioned, self.usual_exception)(text)

    def _exception_in(self, text: str, *, is_sure: bool) -> Exception | None:
        """Return the exception that an error's text names, as "KeyError: B9" does."""
        if (match := _NAMED_EXCEPTION.fullmatch(text)) is None:
            return None
        name, message = match.groups()
        kind = next((kind for kind in self.exceptions if kind.__name__ == name), None) or self.source.look_up(name)
        if isinstance(kind, type) and issubclass(kind, Exception):
            with suppress(Exception):  # it takes other arguments
                return kind(message)
        elif not (is_sure or re.search(r"\w(Error|Exception)$", name)):
            return None
        exception: Exception = type(name, (Exception,), {})(message)
        return exception

    def result_of(self, value: Any) -> dict[str, Any]:
        """Return the MCP result for a value that the real function returned."""
        return self.returns.result_of(value, shows_objects_as_text=self.framework.shows_objects_as_text)


def result_of_exception(error: Exception) -> dict[str, Any]:
    """Return the MCP result for an exception that a real function raised. `Function.value_of` raises it again."""
    message = error.args[0] if len(error.args) == 1 and isinstance(error.args[0], str) else str(error)
    return {"content": [{"type": "text", "text": f"{type(error).__name__}: {message}"}], "isError": True}


def declare(name: str, description: str | None, describe: Callable[[], Function]) -> None:
    """Tell the run of a function tool, once. A tool that is still incomplete is declared when it is next seen."""
    if (link := current()) and (name, description or "") not in link.known_tools:
        with suppress(Exception):
            function = describe()
            link.ask("function", function={**function.facts, "lost_steering": function.likely_lost_steering()})
            link.known_tools.add((name, description or ""))


def declare_steering(owner: Any, method: str, name_of: Callable[[Any, Any], str | None]) -> None:
    """Tell the run of each steering tool that this method makes. `name_of` gets the object and the method's result."""

    def call(original: Callable[..., Any], instance: Any, *arguments: Any, **keywords: Any) -> Any:
        result = original(instance, *arguments, **keywords)
        if (link := current()) and (name := name_of(instance, result)) and (name, None) not in link.known_tools:
            link.ask("steers", name=name)
            link.known_tools.add((name, None))
        return result

    if owner is not None and hasattr(owner, method):
        around(owner, method)(call)
