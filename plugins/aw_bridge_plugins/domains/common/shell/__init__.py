"""Static analysis of what a shell command reads and may change. No command is ever run."""
