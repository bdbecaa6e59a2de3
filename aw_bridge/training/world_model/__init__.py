"""Teaching a model to predict observations: as a world model, or as a warm-up for an agent."""
