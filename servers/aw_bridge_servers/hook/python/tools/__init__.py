"""Function tools: the patches that send their calls to the run, with a module for each framework.

These modules are loaded only after a framework has been imported, so they can rely on its pydantic.
"""
