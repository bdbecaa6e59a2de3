"""General helpers that don't depend on worlds: errors, JSON values, documents, schemas, locks and secrets."""
