"""Worlds, episodes and the store. The engine knows no transport or domain by name and is handed its model."""
