"""The `web` domain: a browser, with Playwright MCP's tools or BrowserGym's actions."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal

from aw_bridge.plugin import JSON, Answer, Call, Domain, Known, Needs, Scope, Server, Tool, fence, hookimpl
from aw_bridge_plugins.domains.common.display import Display
from aw_bridge_plugins.domains.common.domain import FileOptions
from aw_bridge_plugins.domains.common.screens import ScreenDomain
from aw_bridge_plugins.domains.common.tools import as_code, has_own_format, match_tool
from aw_bridge_plugins.domains.web import browsergym, displays, page, playwright, prompts
from aw_bridge_plugins.domains.web.tools import TOOLS, uses_new_names, with_new_names


class WebOptions(FileOptions):
    """The options of a server in the `web` domain."""

    actions: Literal["playwright", "browsergym"] = "playwright"
    """Whether the server has the tools of Playwright MCP or the actions of BrowserGym."""


class WebDomain(ScreenDomain):
    """Simulates a browser whose screen is the page's accessibility tree."""

    name = "web"
    role = prompts.ROLE
    starter = Path(__file__).with_name("starter.yaml")
    options = WebOptions
    troubles = {
        "error": "Error: net::ERR_HTTP_RESPONSE_CODE_FAILURE (503 Service Unavailable). The action was not performed.",
        "rate_limit": "Error: 429 Too Many Requests. Retry after {retry_after:g} seconds.",
        "timeout": "TimeoutError: Timeout 30000ms exceeded.",
        "auth_expired": "Error: 401 Unauthorized. Your session has expired. Please sign in again.",
        "disconnect": "Error: net::ERR_INTERNET_DISCONNECTED",
    }

    def display(self, server: Server) -> Display | None:
        if _is_gym(server):
            return displays.BrowserGym() if browsergym.SCREEN.fits(server.screen) else None
        return displays.Playwright()

    def tools(self, server: Server) -> Sequence[Tool]:
        return list((browsergym.TOOLS if _is_gym(server) else TOOLS).values())

    def example(self, server: Server) -> str:
        return prompts.BROWSERGYM_EXAMPLE if _is_gym(server) else prompts.PLAYWRIGHT_EXAMPLE

    def problem_in(self, server: Server) -> str | None:
        is_playwright = not _is_gym(server) and TOOLS.keys() & server.tools_by_name
        if (server.screen or "").strip() and is_playwright and page.parse(server.screen or "").lines is None:
            problem = "without `options: {actions: browsergym}`, `screen` must be a result of browser_snapshot"
            return self.screen_error(problem, server)
        return super().problem_in(server)

    def recognise(self, server: Server, command: Sequence[str], cwd: Path) -> JSON | None:
        return {"screen": page.format_sections(page.BLANK.sections) + "\n"} if _is_playwright(server) else None

    def as_native(self, call: Call, server: Server) -> Call | None:
        tools = browsergym.TOOLS if _is_gym(server) else TOOLS
        renamed = replace(call, arguments=with_new_names(call.arguments))
        is_own = has_own_format(call, server, tools, is_the_original=_is_playwright(server))
        return None if is_own else match_tool(renamed, tools)

    def accept(self, tool: Tool, arguments: JSON) -> JSON:
        if tool.name not in TOOLS:
            return arguments
        # The real server lists arguments that have a default as required, but accepts calls without them.
        properties, required = tool.input_schema.get("properties", {}), tool.input_schema.get("required", ())
        schemas = {key: schema for key in required if isinstance(schema := properties.get(key), dict)}
        defaults = {key: schema["default"] for key, schema in schemas.items() if "default" in schema}
        return defaults | (with_new_names(arguments) if uses_new_names(tool) else arguments)

    def action_space(self, scope: Scope) -> str:
        notes = (prompts.BROWSERGYM if _is_gym(server) else prompts.PLAYWRIGHT for server in scope.servers.values())
        return "\n\n".join([*dict.fromkeys(notes), super().action_space(scope)])

    def screen_in(self, observation: str, known: Known) -> str | None:
        if _is_gym(known.server):
            return observation if browsergym.SCREEN.fits(observation) else None
        return playwright.screen_in(observation, known)

    def action_native(self, call: Call) -> str | None:
        return None if call.tool.name in TOOLS else fence(browsergym.as_python(call), "python")

    def compact_native(self, call: Call) -> str:
        return as_code(call.tool.name, call.arguments) if call.tool.name in TOOLS else browsergym.as_python(call)

    def answer_native(self, call: Call, known: Known) -> JSON | None:
        return (browsergym.answer if _is_gym(known.server) else playwright.answer)(call, known)

    def needs_native(self, call: Call, known: Known) -> Needs:
        return (browsergym.needs if _is_gym(known.server) else playwright.needs)(call, known)

    def forget_native(self, call: Call, known: Known) -> None:
        if call.tool.name == "browser_run_code_unsafe":
            known.files.forget()

    def read_native(self, call: Call, observation: str, known: Known) -> JSON | Answer:
        if _is_gym(known.server):
            return browsergym.SCREEN.read(call, observation, known)
        return playwright.read(call, observation, known)

    def schema_native(self, call: Call, known: Known) -> JSON | None:
        return browsergym.SCREEN.schema(known) if _is_gym(known.server) else playwright.schema(call)

    def error(self, message: str, server: Server) -> JSON:
        return super().error(message if _is_gym(server) else page.format_sections({"Error": message}), server)


def _is_playwright(server: Server) -> bool:
    return server.tools_by_name.keys() >= {"browser_navigate", "browser_snapshot", "browser_click"}


def _is_gym(server: Server) -> bool:
    return server.options.get("actions") == "browsergym"


@hookimpl
def register_domains(register: Callable[[Domain], None]) -> None:
    register(WebDomain())
