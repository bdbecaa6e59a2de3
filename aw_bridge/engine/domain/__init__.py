"""Domains: how a kind of server checks a call, shows it to the world model and reads the reply."""
