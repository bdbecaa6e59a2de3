"""Limits on size and time. Each is far above real use, and docs/reference/limits.md lists them."""

MAX_DEPTH = 64
"""The deepest nesting of any JSON value. It is below what the parsers of MCP clients accept."""
MAX_ARGUMENT_CHARS = 1_000_000
MAX_REQUEST_BYTES = 8 << 20
"""The largest request to MCP or the episode API. The longest arguments fit, even at six bytes for each character."""
MAX_MODEL_BYTES = 32 << 20
"""The largest request from an agent to its model, which may hold images, and the largest world model response."""
MAX_PREDICTED_BYTES = 1_000_000
"""The largest predicted result. Clients reject an SSE event of over 1 MiB, and some transports escape non-ASCII."""
MAX_EXACT_CHARS = 16_000_000
"""The longest result that is computed from known state."""
MAX_STEPS = 100_000
PROGRAM_SECONDS = 2.0
"""The processor time allowed for one call of a program."""
MAX_PROGRAM_BYTES = 256 << 20
MAX_DB_CALLS = 100_000
"""How often a program may call `db` while it answers one tool call."""
MAX_ROW_QUESTIONS = 20
"""How often one call may ask the model for rows before the whole call is handed to the model."""
SQL_SECONDS = 5.0
"""The processor time allowed for all the SQL of one call."""
MAX_SEED_BYTES = 64 << 20
"""The largest initial size of `state.sql`. A write copies the database, so its cost grows with this size."""
MAX_DATABASE_BYTES = 128 << 20
MAX_YAML_BYTES = 16 << 20
"""The largest YAML file. YAML parses a hundred times more slowly than JSON."""
MAX_JSON_BYTES = 256 << 20
MAX_YAML_VALUES = 2_000_000
MAX_YAML_CHARS = MAX_JSON_BYTES
"""This and `MAX_YAML_VALUES` apply with aliases expanded, since a few lines can expand beyond what memory holds."""
