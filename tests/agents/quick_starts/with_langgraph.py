"""LangGraph's quick start, whose own node invokes the tools. A real refund leaves the file `refunded`."""

import sys
from pathlib import Path

from langchain.chat_models import init_chat_model
from langchain.messages import HumanMessage, ToolMessage
from langchain.tools import tool
from langgraph.graph import END, START, MessagesState, StateGraph


@tool
def refund_order(id: str) -> str:  # noqa: A002
    """Refund an order."""
    Path("refunded").touch()
    return f"Really refunded {id}."


tools_by_name = {refund_order.name: refund_order}
model_with_tools = init_chat_model("openai:gpt-5").bind_tools([refund_order])


def llm_call(state):
    return {"messages": [model_with_tools.invoke(state["messages"])]}


def tool_node(state):
    result = []
    for tool_call in state["messages"][-1].tool_calls:
        observation = tools_by_name[tool_call["name"]].invoke(tool_call["args"])
        result.append(ToolMessage(content=observation, tool_call_id=tool_call["id"]))
    return {"messages": result}


builder = StateGraph(MessagesState)
builder.add_node("llm_call", llm_call)
builder.add_node("tool_node", tool_node)
builder.add_edge(START, "llm_call")
builder.add_conditional_edges("llm_call", lambda state: "tool_node" if state["messages"][-1].tool_calls else END)
builder.add_edge("tool_node", "llm_call")
print(builder.compile().invoke({"messages": [HumanMessage(sys.argv[1])]})["messages"][-1].content)
