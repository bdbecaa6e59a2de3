"""aw-bridge puts a language world model behind MCP, so that existing agents run against simulated tools."""

import lazy_loader

# The public names are listed in __init__.pyi. Each is imported on first use, so that a server starts quickly.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
