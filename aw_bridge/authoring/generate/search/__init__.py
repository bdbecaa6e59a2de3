"""The `generate world` command: making a database, pages that state its facts, and questions about them."""
