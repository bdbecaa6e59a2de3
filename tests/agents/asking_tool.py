"""A LangGraph graph whose tool asks the user before it works. If the work runs, that is noted in `tripped`."""

from pathlib import Path

from langchain.tools import tool
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import interrupt


@tool
def refund(order: str) -> str:
    """Refund an order, if the user agrees."""
    if interrupt(f"Refund {order}?") != "yes":
        return "Declined."
    return str(Path("tripped").write_text("called refund"))


def reply(state):
    return {"messages": [("ai", refund.invoke(state["messages"][0].text))]}


graph = StateGraph(MessagesState).add_node(reply).add_edge(START, "reply")
