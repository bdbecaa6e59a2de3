"""Defaults that the commands and the Python functions share. This imports nothing, so that `--help` stays quick."""

TEST_SHARE = 0.2
USUAL_QUESTIONS = 20
