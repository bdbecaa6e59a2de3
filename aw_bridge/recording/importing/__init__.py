"""`aw-bridge import`: traces are read as fragments, grouped by conversation, merged and stored as episodes."""
