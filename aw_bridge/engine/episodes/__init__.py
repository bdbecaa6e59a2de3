"""Episodes: the path that every call takes, the log that it is written to, and finding an episode by name."""
