"""What the commands and the functions share. It imports nothing, so that `--help` stays quick."""

TEST_SHARE = 0.2
USUAL_QUESTIONS = 20
