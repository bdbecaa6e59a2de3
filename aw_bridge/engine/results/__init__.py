"""MCP results: reading them from a model's reply, formatting them and comparing them."""
