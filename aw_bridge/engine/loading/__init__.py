"""Loading a world from its files, and checking it."""
