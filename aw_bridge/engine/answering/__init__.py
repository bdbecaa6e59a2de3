"""Answering a call: from code if possible, and otherwise from the world model."""
