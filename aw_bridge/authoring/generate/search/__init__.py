"""`generate world`: a database, the pages that tell its facts, and questions about them."""
