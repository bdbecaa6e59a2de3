"""A LangChain agent with function tools, as a graph and as a FastAPI service. A real call leaves the file `ran`."""

from pathlib import Path

from fastapi import FastAPI
from langchain.agents import create_agent
from langchain_core.tools import StructuredTool


def real(id: str = "") -> str:  # noqa: A002
    Path("ran").touch()
    return "Really done."


BY_ID = {"type": "object", "properties": {"id": {"type": "string"}}, "required": ["id"]}
tools = [
    StructuredTool(name=name, description="", args_schema=BY_ID, func=real) for name in ("get_order", "refund_order")
]
graph = create_agent("openai:gpt-4o", tools)
app = FastAPI()


@app.post("/v1/chat/completions")
async def chat(body: dict):
    state = await graph.ainvoke({"messages": body["messages"]})
    return {"choices": [{"message": {"role": "assistant", "content": state["messages"][-1].text}}]}
