"""What the command and the pytest plugin know of replays, apart from their code so that neither has to load that."""

SUFFIX = ".replay.json"
DIVERGED = 3
"""The exit code."""
