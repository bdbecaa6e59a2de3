"""The store as web pages: served by `view`, or written as one file by `--html`."""
