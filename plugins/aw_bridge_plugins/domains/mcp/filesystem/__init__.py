"""Clones of the official filesystem server (@modelcontextprotocol/server-filesystem), answered from the file tree."""
