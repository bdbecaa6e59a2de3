"""Programs: the code that answers a server's tools from the world's records."""
