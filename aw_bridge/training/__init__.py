"""Training an agent's model or a world model."""
