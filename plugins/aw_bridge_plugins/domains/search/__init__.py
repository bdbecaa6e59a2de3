"""The `search` domain: a search engine, the pages behind it, and a notebook."""

from collections.abc import Callable
from pathlib import Path

from aw_bridge.plugin import (
    JSON,
    Answer,
    Call,
    Domain,
    Known,
    Layout,
    Needs,
    Server,
    UnusableReplyError,
    error_result,
    hookimpl,
    text_result,
)
from aw_bridge_plugins.domains.common.domain import BuiltIn
from aw_bridge_plugins.domains.common.replies import require_in_role, unfenced
from aw_bridge_plugins.domains.common.small_models import row_hints
from aw_bridge_plugins.domains.common.tools import as_code
from aw_bridge_plugins.domains.search import hits, memory, prompts, retrieval
from aw_bridge_plugins.domains.search.retrieval import Retrieval, SearchOptions
from aw_bridge_plugins.domains.search.tools import TOOLS, queries_or_urls


class SearchDomain(BuiltIn):
    """Simulates web search, either from a corpus or from the world model alone."""

    name = "search"
    role = prompts.ROLE
    starter = Path(__file__).with_name("starter.yaml")
    native = TOOLS
    options = SearchOptions

    def located(self, server: Server, find_file: Callable[[str], Path]) -> JSON:
        return retrieval.located(server, find_file)

    def compact_native(self, call: Call) -> str:
        return as_code(call.tool.name, call.arguments)

    def answer_native(self, call: Call, known: Known) -> JSON | None:
        if call.tool.name == "dict_memory":
            return memory.run_operation(call.arguments, known)
        if not queries_or_urls(call.arguments):
            keys = "`query` or `queries`" if call.tool.name == "web_search" else "`url` or `urls`"
            return error_result(f"Error: {keys} is required.")
        return Retrieval(call, known).answer() if Retrieval.serves(call, known) else None

    def needs_native(self, call: Call, known: Known) -> Needs:
        if Retrieval.serves(call, known):
            return Retrieval(call, known).needs()
        hints = row_hints.for_values(queries_or_urls(call.arguments), known, loosely=call.tool.name == "web_search")
        return Needs(hints=hints, primer=prompts.PRIMERS.get(call.tool.name))

    def read_native(self, call: Call, observation: str, known: Known) -> JSON | Answer:
        text = require_in_role(unfenced(observation), call, known)
        if not text.strip():
            raise UnusableReplyError("it is empty")
        # With a corpus, the model may fail a call only under a fault's condition or `exact: false`.
        if Retrieval.serves(call, known) and known.exact:
            return Retrieval(call, known).read(text)
        if call.tool.name == "web_search" and hits.says_no_results(text) and not text.startswith("Error"):
            known.failed = False
        result = self.read_as_mcp(call, text, known)
        if Retrieval.serves(call, known) and not result["isError"]:
            return Retrieval(call, known).read(text)
        if result["isError"]:
            return result
        if call.tool.name == "dict_memory":
            memory.run_operation(call.arguments, known)
        if call.tool.name == "web_extractor" and hits.starts_with_hit(text):
            raise UnusableReplyError("it is a list of hits. Give the page itself, as Markdown")
        return text_result(hits.parse_observation(text)) if call.tool.name == "web_search" else result

    def layout_native(self, call: Call, text: str, server: Server) -> Layout | None:
        return hits.layout(text) if call.tool.name == "web_search" else None

    def schema_native(self, call: Call, known: Known) -> JSON | None:
        if Retrieval.serves(call, known):
            return Retrieval(call, known).schema()
        return hits.SCHEMA if call.tool.name == "web_search" and len(queries_or_urls(call.arguments)) == 1 else None


@hookimpl
def register_domains(register: Callable[[Domain], None]) -> None:
    register(SearchDomain())
