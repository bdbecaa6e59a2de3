"""The `export` command, which writes a store's episodes in other formats."""
