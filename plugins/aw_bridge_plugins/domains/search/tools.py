"""The tools of a research agent."""

from aw_bridge.plugin import JSON
from aw_bridge_plugins.domains.common.tools import array, by_name, string, tool

TOOLS = by_name(
    tool(
        "web_search",
        "Search the web. Returns up to ten hits for each query, with a URL, a title, a snippet and a date.",
        {},
        {"query": string("What to search for."), "queries": array(string(), "Several searches, in place of `query`.")},
        reads=True,
    ),
    tool(
        "web_extractor",
        "Fetch web pages, and return them as Markdown.",
        {},
        {
            "url": string("The page's address."),
            "urls": array(string(), "Several pages, in place of `url`."),
            "goal": string("What you hope to find there."),
        },
        reads=True,
    ),
    tool(
        "dict_memory",
        "Keep notes by key, for later in this task.",
        {"operation": string(enum=["add", "update", "retrieve", "retrieve_all", "remove", "remove_all"])},
        {
            "dict": {"type": "object", "description": "For add and update: the notes."},
            "key_list": array(string(), "For retrieve and remove: the keys."),
        },
    ),
)


def queries_or_urls(arguments: JSON) -> list[str]:
    """Return the queries of a search, or the URLs of the pages to fetch."""
    args = [arguments.get("query"), *arguments.get("queries", ()), arguments.get("url"), *arguments.get("urls", ())]
    return [text for text in args if isinstance(text, str) and text.strip()]
