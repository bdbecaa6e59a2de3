"""The policy gateway, which passes an agent's own model calls on and records them."""
