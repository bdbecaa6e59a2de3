"""LangChain's quick start. A real refund leaves the file `refunded`."""

import sys
from pathlib import Path

from langchain.agents import create_agent


def refund_order(id: str) -> str:  # noqa: A002
    """Refund an order."""
    Path("refunded").touch()
    return f"Really refunded {id}."


agent = create_agent(model="openai:gpt-5", tools=[refund_order], system_prompt="You are a helpful assistant")
print(agent.invoke({"messages": [{"role": "user", "content": sys.argv[1]}]})["messages"][-1].content)
