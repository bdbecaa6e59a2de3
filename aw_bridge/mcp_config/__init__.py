"""MCP client configs, in the forms that people have them."""
