"""Agents that stay up between episodes: LangGraph graphs, and web services."""
