"""Reading test sets and bringing them into one shape."""
