"""Helpers that know nothing of worlds: errors, JSON values, documents, schemas, locks and secrets."""
