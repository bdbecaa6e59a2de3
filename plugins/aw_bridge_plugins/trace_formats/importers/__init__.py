"""The built-in importers, and the message dialects that they share."""
