"""Reading and rewriting the configs of MCP clients, and contacting the servers in them."""
