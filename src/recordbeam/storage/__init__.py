"""Files, local or behind any fsspec URL. Only `files.py` touches fsspec."""
