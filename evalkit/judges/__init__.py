"""Judges decide the methods that need an understanding of the text."""
