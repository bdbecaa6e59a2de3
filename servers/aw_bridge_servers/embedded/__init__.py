"""The embedded model: a real model on this machine, behind vLLM's API, with no key and no GPU."""
