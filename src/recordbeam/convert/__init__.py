"""Rows of loose values to arrays, and back."""
