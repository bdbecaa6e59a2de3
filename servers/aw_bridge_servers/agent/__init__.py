"""An agent under our control: its process tree, its pipes, and the ports at which it reaches its episode."""
