"""How large things may get. Each is far above real use, and docs/limits.md lists them."""

MAX_DEPTH = 64
"""Of any JSON value. It is also below what the parsers of MCP clients accept."""
MAX_ARGUMENT_CHARS = 1_000_000
MAX_REQUEST_BYTES = 8 << 20
"""Of MCP and of the episode API. The longest arguments fit, with every character escaped in six bytes."""
MAX_MODEL_BYTES = 32 << 20
"""Of an agent's request to its model, which may hold images, and of a world model's response."""
MAX_PREDICTED_BYTES = 1_000_000
"""Of a result. Clients reject an SSE event of over 1 MiB, and some transports escape all that is not ASCII."""
MAX_EXACT_CHARS = 16_000_000
"""Of a result from known state."""
MAX_STEPS = 100_000
MAX_YAML_BYTES = 16 << 20
"""It is read a hundred times more slowly than JSON."""
MAX_JSON_BYTES = 256 << 20
MAX_YAML_VALUES = 2_000_000
MAX_YAML_CHARS = MAX_JSON_BYTES
"""Both with aliases expanded, which can make a few lines stand for more than memory holds."""
