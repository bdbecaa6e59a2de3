"""One episode of a run: putting its parts together, serving the agent, and scoring it."""
