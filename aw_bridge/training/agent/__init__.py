"""Training an agent's model on rollouts, with TRL."""
