"""The built-in plugins. They load through the `aw_bridge` entry-point group, like anyone else's."""
