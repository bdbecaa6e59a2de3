"""Keeps keys and passwords out of everything that is stored, printed or sent to a model."""
