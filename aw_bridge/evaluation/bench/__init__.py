"""AgentWorldBench: predicting, judging and scoring rows in upstream's format."""
