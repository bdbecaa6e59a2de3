"""The data model of a world file."""
