"""A run's defaults, apart from its code so that `--help` can show them without loading that."""

JOBS = 4
MAX_STEPS = 100
TIMEOUT = 600
STRESS_RUNS = 3
STRESS_BUDGET = 200
REPROS = "repros"
