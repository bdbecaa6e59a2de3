"""The `clone` command: listing real servers into a world, from a config or from a running agent."""
