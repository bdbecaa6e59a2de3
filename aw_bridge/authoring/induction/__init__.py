"""Inducing tables and a program from recorded calls, with no model. Start reading at `learner.py`."""
