"""Drop-in replacements for other libraries' RecordIO functions."""
