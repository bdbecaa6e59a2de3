"""Parsers for hand-written files, which keep positions so that every error can name its line."""
