"""The hook for Python 3.8 and later. Its imports are relative, since an agent loads it under another name."""
