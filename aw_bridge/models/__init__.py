"""Model back ends: clients for the servers that run a world model."""
