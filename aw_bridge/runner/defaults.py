"""A run's defaults. They have their own module so that `--help` can show them without importing the runner."""

JOBS = 4
MAX_STEPS = 100
TIMEOUT = 600
STRESS_RUNS = 3
STRESS_BUDGET = 200
REPROS = "repros"
