"""Finding the faults that break an agent."""
