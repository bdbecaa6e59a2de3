"""The built-in domains, each of which is one kind of server."""
