"""Routing an agent's MCP connections to its episode, and stopping it before it uses a real tool."""
