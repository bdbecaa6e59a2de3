"""The engine: worlds, episodes and the store.

It knows no transport or domain by name, and its caller gives it the model to use.
"""
