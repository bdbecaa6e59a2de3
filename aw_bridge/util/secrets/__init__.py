"""Keeping keys and passwords out of all that is stored, printed or sent to a model."""
