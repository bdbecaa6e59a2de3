"""Running an unchanged agent in a world."""
