"""A world as the environment of RL trainers, in the wire protocols that they speak."""
