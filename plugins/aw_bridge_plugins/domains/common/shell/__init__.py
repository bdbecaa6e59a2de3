"""What a shell command may change and what it reads, told from its syntax. No command is ever run."""
