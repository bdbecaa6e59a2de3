"""Telling whether a part of a tool's code can do nothing but compute, log and steer. In doubt, it is not harmless."""

from __future__ import annotations

import ast
import builtins
import enum
import inspect
import logging
from types import CodeType
from typing import Any, Collection, Sequence

from .source import Source, module_of, names_changed, nodes_in, path_of

_AGENT_CLASSES = {("langgraph", "Pregel"), ("pydantic_ai", "AbstractAgent"), ("agents", "Agent"), ("agents", "Runner")}
_HARMLESS_MODULES = (
    *("langgraph.types", "langgraph.constants", "langchain_core.messages"),
    *("datetime", "decimal", "json", "logging", "math", "re", "typing"),
)
_HARMLESS_BUILTINS = set(
    "abs all any bool dict enumerate float int isinstance len list max min next print range repr reversed round set "
    "sorted str sum tuple zip".split()
)
_READING_METHODS = set(
    "casefold copy endswith format get items join keys lower model_dump replace split startswith strip title upper "
    "values".split()
)
_DATA_NAMES = ("state", "tool_call_id")
"""What a framework gives a tool under these names is plain data."""
_CONSTANTS = (str, int, float, type(None), enum.Enum)
_FORBIDDEN = (ast.Global, ast.Nonlocal, ast.Delete, ast.With, ast.AsyncWith, ast.FunctionDef, ast.AsyncFunctionDef)


class Harmless:
    """Call this with parts of a function's body to learn whether they are safe to run under simulation.

    `data` names the parameters that hold plain data. Any other may hold a client, such as an HTTP session, whose `get`
    sends a request. So calling a method on a value from such a parameter is not harmless.
    """

    def __init__(
        self, source: Source, data: Collection[str], *, allows_agents: bool, callers: Sequence[CodeType | None] = ()
    ) -> None:
        self._source, self._allows_agents, self._callers = source, allows_agents, (*callers, source.code)
        parameters = source.signature.parameters if source.body else {}
        variables = (node.id for node in source.nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store))
        self._parameters, self._locals = set(parameters), {*parameters, *variables}
        self._locals |= {node.arg for node in source.nodes if isinstance(node, ast.arg)}
        self._locals |= names_changed(*source.body) & set(source.code.co_varnames if source.code else ())
        self._dicts = {"config", *(name for name, each in parameters.items() if each.kind is each.VAR_KEYWORD)}
        self._possible_clients = {
            name for name in self._parameters if name not in data and not name.endswith(_DATA_NAMES)
        }
        self._add_derived_clients()

    def __call__(self, *parts: ast.AST) -> bool:
        return all(map(self._is_harmless, nodes_in(parts)))

    @property
    def asks_an_agent(self) -> bool:
        names = {node.id for node in self._source.nodes if isinstance(node, ast.Name)} - self._locals
        return any(_is_agent(self._source.look_up(name)) for name in names)

    def _is_harmless(self, node: ast.AST) -> bool:
        if isinstance(node, ast.Name):
            return node.id in self._locals or self._is_harmless_name(node)
        if isinstance(node, (ast.Attribute, ast.Subscript)) and isinstance(node.ctx, ast.Store):
            is_data_or_steering = not self._may_be_a_client(node.value) or "actions" in path_of(node)
            return path_of(node)[0] in self._locals and is_data_or_steering
        if isinstance(node, ast.Attribute):
            is_private = node.attr.startswith("__") and not node.attr.endswith("__")  # Python renames it in a class
            return not (is_private or isinstance(self._source.value_of(node), property))
        if isinstance(node, ast.Call):
            return self._is_harmless_call(node.func)
        return not (isinstance(node, _FORBIDDEN) or self._source.loads_a_module(node))

    def _is_harmless_call(self, called: ast.expr) -> bool:
        path = path_of(called)
        if not isinstance(called, ast.Attribute):
            return isinstance(called, ast.Name) and called.id not in self._locals
        if self._may_be_a_client(called.value):
            return called.attr in ("get", "items", "keys") and self._is_a_dict(called.value)
        if path[0] and path[0] not in self._locals:
            return called.attr in _READING_METHODS or not isinstance(self._source.look_up(path[0]), (list, set))
        is_own_list = len(path) == 2 and path[0] not in self._parameters
        return called.attr in _READING_METHODS or (is_own_list and called.attr in ("append", "extend"))

    def _is_harmless_name(self, name: ast.Name) -> bool:
        value, source = self._source.look_up(name.id), self._source
        if _is_harmless_value(value) or (self._allows_agents and _is_agent(value)):
            return True
        if any(getattr(node, "attr", "") == "__name__" and vars(node)["value"] is name for node in source.nodes):
            return True
        if not inspect.isfunction(value) or value is getattr(source.function, "__wrapped__", None):
            return False
        helper = Source(value)
        if helper.code in self._callers:
            return True
        call = next((node for node in source.nodes if isinstance(node, ast.Call) and node.func is name), None)
        parameters = helper.signature.parameters if call and not self._may_be_a_client(call) else {}
        data = [key for key, each in parameters.items() if isinstance(each.default, (*_CONSTANTS, type(each.empty)))]
        is_harmless = Harmless(helper, data, allows_agents=self._allows_agents, callers=self._callers)
        return bool(helper.body) and is_harmless(*helper.body)

    def _is_a_dict(self, node: ast.expr) -> bool:
        """Whether this is the keyword arguments, the config or its `configurable`."""
        key = node.args[0] if isinstance(node, ast.Call) and node.args else getattr(node, "slice", None)
        return getattr(node, "id", "") in self._dicts or getattr(key, "value", None) == "configurable"

    def _may_be_a_client(self, node: ast.AST) -> bool:
        """Whether an expression may give a client, and not plain data."""
        if isinstance(node, ast.Name):
            return node.id in self._possible_clients
        if isinstance(node, (ast.JoinedStr, ast.Compare)) or getattr(node, "attr", "") in _DATA_NAMES:
            return False
        if isinstance(node, ast.Call):
            called = self._source.value_of(node.func)
            if called is str or _is_agent(self._source.look_up(path_of(node)[0])) or _is_of_a_harmless_module(called):
                return False
        return any(map(self._may_be_a_client, ast.iter_child_nodes(node)))

    def _add_derived_clients(self) -> None:
        """Add each variable that is set from a possible client, until there are no more."""
        while True:
            before = len(self._possible_clients)
            for node in self._source.nodes:
                given = getattr(node, "iter", None) or getattr(node, "subject", None) or getattr(node, "value", None)
                if isinstance(given, ast.AST) and self._may_be_a_client(given):
                    self._possible_clients |= names_changed(getattr(node, "target", node))
            if len(self._possible_clients) == before:
                return


def _is_agent(value: Any) -> bool:
    bases = (value if isinstance(value, type) else type(value)).__mro__
    return any((base.__module__.partition(".")[0], base.__name__) in _AGENT_CLASSES for base in bases)


def _is_of_a_harmless_module(value: Any) -> bool:
    return any(f"{module_of(value)}.".startswith(f"{module}.") for module in _HARMLESS_MODULES)


def _is_harmless_value(value: Any) -> bool:
    if isinstance(value, (tuple, list, set, frozenset)):
        return all(isinstance(item, _CONSTANTS) for item in value)
    if isinstance(value, (*_CONSTANTS, logging.Logger)) or (isinstance(value, type) and issubclass(value, Exception)):
        return True
    return any(value is vars(builtins)[name] for name in _HARMLESS_BUILTINS) or _is_of_a_harmless_module(value)
