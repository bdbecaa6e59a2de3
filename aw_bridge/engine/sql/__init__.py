"""An episode's SQL database, on an in-memory SQLite."""
