"""How large things may get. Each is far above real use, and docs/reference/limits.md lists them."""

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
PROGRAM_SECONDS = 2.0
"""Of processor time, for one call of a program."""
MAX_PROGRAM_BYTES = 256 << 20
MAX_DB_CALLS = 100_000
"""That a program makes in one call."""
MAX_ROW_QUESTIONS = 20
"""How often one call may ask the model for rows, before the model is handed the whole call."""
SQL_SECONDS = 5.0
"""Of processor time, for all the SQL of one call."""
MAX_SEED_BYTES = 64 << 20
"""Of `state.sql` at the start. A write copies the database, so it takes time in proportion."""
MAX_DATABASE_BYTES = 128 << 20
MAX_YAML_BYTES = 16 << 20
"""It is read a hundred times more slowly than JSON."""
MAX_JSON_BYTES = 256 << 20
MAX_YAML_VALUES = 2_000_000
MAX_YAML_CHARS = MAX_JSON_BYTES
"""Both with aliases expanded, which can make a few lines stand for more than memory holds."""
