"""The plugin registry, and the interfaces of checks and exporters."""
