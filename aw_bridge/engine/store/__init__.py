"""The SQLite file that holds episodes."""
