"""`export`: a store's episodes in other formats."""
