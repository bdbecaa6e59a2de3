"""Simulated stand-ins for a LangGraph agent's plain Python tools."""

from aw_bridge.util.errors import require_extra

require_extra("langgraph", "langchain_core")

from aw_bridge.langgraph.simulation import simulate  # noqa: E402

__all__ = ["simulate"]
