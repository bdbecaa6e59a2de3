"""A world's servers, over MCP."""
