"""Running an agent: its process tree, its pipes, and the ports at which it reaches its episode."""
