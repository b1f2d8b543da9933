"""A finished run: its data, its summary, and its folder on disk."""
